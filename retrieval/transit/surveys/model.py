"""A survey's trained network as a model file, with what it was trained for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.store import SURVEY_MODEL, read_document, write_document
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.surveys.proposal import Proposal

# These differ from planet to planet, and the network is told of them.
_OWN_PRIORS = ("planet_radius", "planet_mass", "star_radius", "extra_noise")


@dataclass(frozen=True, eq=False)
class SurveyModel:
    """Made by :func:`retrieval.transit.survey`.

    Attributes:
        options: the ``gases``, ``priors`` and ``top`` that it was made with.
        purpose: see :func:`purpose_of`.
        calibration: see :func:`retrieval.transit.surveys.calibration.coverage`.
        notes: how it was trained, in sentences.
    """

    proposal: Proposal
    options: dict[str, Any]
    purpose: dict[str, str]
    calibration: pd.DataFrame
    notes: tuple[str, ...]

    def require(self, purpose: dict[str, str], source: str) -> None:
        for name, trained in self.purpose.items():
            if purpose[name] != trained:
                raise InputError(
                    f"{source} was trained for other {name} ({trained}) than this survey's "
                    f"({purpose[name]}). Give the same --opacity and columns, or leave out --model."
                )

    def document(self) -> dict[str, Any]:
        return {
            "name": SURVEY_MODEL,
            "weights": {name: np.asarray(array) for name, array in self.proposal.weights.items()},
            "options": self.options,
            "purpose": self.purpose,
            "calibration": self.calibration.to_dict("list"),
            "notes": self.notes,
        }

    def save(self, path: PathLike) -> None:
        write_document(self.document(), path)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        if document["name"] != SURVEY_MODEL:
            raise InputError("That model is for 'retrieval predict'. A survey trains its own kind.")
        return cls(
            Proposal(document["weights"]),
            document["options"],
            document["purpose"],
            pd.DataFrame(document["calibration"]),
            tuple(document["notes"]),
        )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return read_document(path, lambda document, _: cls.from_document(document))


def purpose_of(problem: Problem) -> dict[str, str]:
    """All that a network's planets must share, as text."""
    likelihood = problem.likelihood
    priors = [f"{n} {prior}" for n, prior in problem.priors.items() if n not in _OWN_PRIORS]
    return {
        "bins": " ".join(f"{centre:.3g}" for centre in problem.binned.wavelength),
        "parameters": ", ".join(likelihood.free),
        "priors": "; ".join([*priors, f"top at {likelihood.model.top:g} bar"]),
    }
