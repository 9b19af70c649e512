"""What a study tries: its methods, their candidate strengths, and how often and how long."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from retrieval.regressors.networks import PAPER_NETWORK
from retrieval.regressors.settings import checked_settings
from retrieval.support.errors import InputError
from retrieval.support.names import find_name, listing

Candidate = Mapping[str, float]

BASELINE, DIVERGENCE, PLS = "none", "divergence", "pls"
# Stated in full, so that a study does not change with the estimator's defaults.
UNREGULARISED: Candidate = {
    "l1": 0.0,
    "l2": 0.0,
    "dropout": 0.0,
    "weight": 0.0,
    "target_divergence": 0.0,
    "scale": 2.0,
    "paired": False,
}
NETWORKS: Mapping[str, Mapping[str, Any]] = {"paper": PAPER_NETWORK, "improved": {}}
_MOST_FITS = 100_000


@dataclass(frozen=True)
class Design:
    """A protocol. The unregularised CNN and PLS take part in every one.

    Attributes:
        runs: random splits of the groups, 80/10/10.
        epochs: of each fit.
        candidates: by method, the strengths to choose among, such as ``{"l2": 1e-4}``.
        combined: by method, others whose best candidates it uses together.
        network: "paper" for the paper's, or "improved" for that of the model ``cnn``.
        label_noise: what is added to training and validation labels, in standard deviations.
        most_steps: if given, a large table gets only as many epochs as make this many steps.
    """

    runs: int
    epochs: int
    candidates: Mapping[str, Sequence[Candidate]]
    combined: Mapping[str, Sequence[str]] = field(default_factory=dict)
    network: str = "paper"
    label_noise: float = 0.0
    most_steps: int | None = None

    def __post_init__(self) -> None:
        if self.runs < 2 or self.epochs < 1:
            raise InputError("A study needs at least 2 runs, for its t-tests, and 1 epoch.")
        if self.network not in NETWORKS:
            raise InputError(f"The network is one of {listing(NETWORKS)}, not '{self.network}'.")
        if not 0 <= self.label_noise <= 10:
            raise InputError("The label noise is 0 to 10 standard deviations.")
        if self.fits > _MOST_FITS:
            raise InputError(f"That is {self.fits:,} fits, and the limit is {_MOST_FITS:,}.")
        if len(set(self.methods)) < len(self.methods) or not all(self.candidates.values()):
            raise InputError("Each method needs a name of its own, and at least one candidate.")
        for candidate in (one for many in self.candidates.values() for one in many):
            if unknown := candidate.keys() - UNREGULARISED.keys():
                raise InputError(f"{listing(unknown)} is no strength: {listing(UNREGULARISED)}.")
            checked_settings("cnn", candidate)
        for part in (one for parts in self.combined.values() for one in parts):
            if part not in self.candidates:
                raise InputError(f"{part} has no candidates, so it cannot be combined.")

    def __str__(self) -> str:
        counts = ", ".join(f"{len(many)} for {name}" for name, many in self.candidates.items())
        combined = "; combinations at each part's best" if self.combined else ""
        noise = f", with label noise of {self.label_noise:g}" if self.label_noise else ""
        return (
            f"{self.runs} runs of {self.epochs} epochs of the {self.network} network{noise}. "
            f"Candidates: {counts}{combined}"
        )

    @property
    def methods(self) -> list[str]:
        return [BASELINE, *self.candidates, *self.combined, PLS]

    @property
    def fits(self) -> int:
        """Of the CNN."""
        return self.runs * (1 + sum(map(len, self.candidates.values())) + len(self.combined))


def _each(name: str, *values: float) -> list[Candidate]:
    return [{name: value} for value in values]


def _divergences(pairs: Iterable[tuple[float, float]]) -> list[Candidate]:
    return [{"weight": weight, "target_divergence": gamma} for weight, gamma in pairs]


_PENALTIES = 5e-5, 1e-4, 3e-4, 5e-4, 7e-4, 1e-3
_PAPER_DIVERGENCES = _divergences(
    zip(
        (5e-5, 7e-5, 9e-5, 1e-4, 1.2e-4, 1.4e-4, 1.6e-4, 3e-4, 5e-4, 7e-4, 0.005, 0.01),
        (0.001, 0.0012, 0.0014, 0.02, 0.005, 0.01, 0.015, 0.015, 0.02, 0.025, 0.03, 0.02),
        strict=True,
    )
)
# The authors' scripts cross four strengths of each penalty with five of the divergence.
_PAPER_COMBINED = {
    f"{DIVERGENCE}+{name}": [
        {**_PAPER_DIVERGENCES[number], name: value}
        for value, number in product(values, (1, 5, 6, 7, 10))
    ]
    for name, values in (
        ("l1", _PENALTIES[1:5]),
        ("l2", _PENALTIES[1:5]),
        ("dropout", (0.04, 0.06, 0.08, 0.1)),
    )
}
_AT_THEIR_BEST = {f"{DIVERGENCE}+{name}": (DIVERGENCE, name) for name in ("l1", "l2", "dropout")}
_FOUR = {
    "l1": _each("l1", 5e-5, 1e-4, 3e-4, 1e-3),
    "l2": _each("l2", 5e-5, 1e-4, 3e-4, 1e-3),
    "dropout": _each("dropout", 0.03, 0.05, 0.07, 0.1),
    # The paper's weights do next to nothing. These did best in an exploration on other data.
    DIVERGENCE: [
        *_divergences([(0.1, 0.02), (1.0, -0.1), (1.0, -0.3)]),
        {"weight": 0.1, "scale": 0.5},
    ],
}

DESIGNS = {
    "paper": Design(
        15,
        500,
        {
            "l1": _each("l1", *_PENALTIES),
            "l2": _each("l2", *_PENALTIES),
            "dropout": _each("dropout", 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1),
            DIVERGENCE: _PAPER_DIVERGENCES,
            **_PAPER_COMBINED,
        },
    ),
    "reduced": Design(10, 100, _FOUR, _AT_THEIR_BEST),
    "quick": Design(3, 20, {name: four[1::2] for name, four in _FOUR.items()}, _AT_THEIR_BEST),
    # One candidate for each, so that every fit counts toward a test over many tables.
    "pooled": Design(
        4,
        500,
        {
            "l1": _each("l1", 1e-4),
            "l2": _each("l2", 3e-4),
            "dropout": _each("dropout", 0.05),
            DIVERGENCE: _divergences([(1.0, -0.1)]),
        },
        _AT_THEIR_BEST,
        most_steps=1000,
    ),
}


def find_design(design: str | Design) -> Design:
    if isinstance(design, Design):
        return design
    return DESIGNS[find_name(design, list(DESIGNS), "design")]
