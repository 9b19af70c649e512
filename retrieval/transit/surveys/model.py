"""A survey's trained network as a model file, with what it was trained for."""

import re
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.support.store import SURVEY_MODEL, VERSION, read_document, write_document
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.surveys.features import View
from retrieval.transit.surveys.proposal import Proposal, learned_of

# A network serves spectra that have data at this fraction of its wavelengths.
_LEAST_SEEN = 0.75


@dataclass(frozen=True, eq=False)
class SurveyModel:
    """Made by :func:`retrieval.transit.survey`.

    Attributes:
        options: those of ``gases``, ``priors`` and ``top`` that its maker chose.
        calibration: see :func:`retrieval.transit.surveys.calibration.coverage`.
        notes: how it was trained, in sentences.
    """

    proposal: Proposal
    options: dict[str, Any]
    calibration: pd.DataFrame
    notes: tuple[str, ...]

    def require(self, problems: list[Problem], source: str) -> None:
        """Refuse problems for which the network can propose nothing. Their physics may differ."""
        wavelengths, free = self.proposal.wavelengths, problems[0].likelihood.free
        if idle := [name for name in self.proposal.learned if name not in free]:
            raise InputError(
                f"{source} was trained for other parameters: this survey does not fit "
                f"{listing(idle)}. Fit them too, or leave out --model."
            )
        gaps = np.all([View.of(one.binned, wavelengths).gaps for one in problems], axis=0)
        if gaps.mean() > 1 - _LEAST_SEEN:
            raise InputError(
                f"{source} was trained for other bins, from {wavelengths[0]:.3g} "
                f"to {wavelengths[-1]:.3g} µm. Leave out --model, to train one for these."
            )

    def document(self) -> dict[str, Any]:
        return {
            "name": SURVEY_MODEL,
            "proposal": vars(jax.device_get(self.proposal)),
            "options": self.options,
            "calibration": self.calibration.to_dict("list"),
            "notes": self.notes,
        }

    def save(self, path: PathLike) -> None:
        write_document(self.document(), path)

    @classmethod
    def from_document(cls, document: dict[str, Any], version: int = VERSION) -> Self:
        if document["name"] != SURVEY_MODEL:
            raise InputError("That model is for 'retrieval predict'. A survey trains its own kind.")
        if version < 4:
            document = _from_version_3(document)
        stored = document["proposal"]
        return cls(
            Proposal(**stored | {"learned": tuple(stored["learned"])}),
            document["options"],
            pd.DataFrame(document["calibration"]),
            tuple(document["notes"]),
        )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return read_document(path, cls.from_document)


def _from_version_3(document: dict[str, Any]) -> dict[str, Any]:
    """That format has the network's bins and priors only as text, and the default top as chosen."""
    purpose = document["purpose"]
    uniform = re.findall(r"(\w+) uniform, (\S+) to ([^\s;]+)", purpose["priors"])
    proposal = {
        "weights": document["weights"],
        "wavelengths": np.array(purpose["bins"].split(), float),
        "learned": learned_of(purpose["parameters"].split(", ")),
        "ranges": {name: np.array(ends, float) for name, *ends in uniform},
    }
    chosen = {name: one for name, one in document["options"].items() if one not in (None, 1e-6)}
    return document | {"proposal": proposal, "options": chosen}
