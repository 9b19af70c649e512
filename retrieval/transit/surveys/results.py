"""What a survey found, and the tables made from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from retrieval.support.checkpoints import Document
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, replacing
from retrieval.support.names import find_name
from retrieval.tables import write_csv
from retrieval.transit.forward.profiles import TEMPERATURE
from retrieval.transit.retrieving.posterior import PERCENTILES, Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.verdicts import Doubt, Remark, verdict_of
from retrieval.transit.surveys.checking import check
from retrieval.transit.surveys.fitting import Checker
from retrieval.transit.surveys.model import SurveyModel

FILES = ("summary.csv", "planets.csv", "QuartilesTable.csv", "samples.parquet")
MODEL_FILE = "survey.model"
_DIAGNOSTICS = (
    "trusted",
    "warnings",
    "method",
    "effective_samples",
    "efficiency",
    "evaluations",
    "log_evidence",
    "log_evidence_error",
    "misfit_ppm",
    "error_factor",
    "verdict",
)
_CHALLENGE_NAMES = {"temperature": "T"} | {
    name: name for name in ("log_H2O", "log_CO2", "log_CH4", "log_CO", "log_NH3")
}


@dataclass(frozen=True, eq=False)
class Survey:
    """What :func:`retrieval.transit.survey` found.

    Attributes:
        systems: the catalogue's planets.
        free: the fitted parameters, then those that are derived from them.
        problems: by planet, for those that could be fitted.
        fits: likewise, each one's samples and diagnostics.
        skipped: why each of the others was.
        notes: what was read and assumed, in sentences.
    """

    systems: pd.DataFrame
    free: tuple[str, ...]
    problems: dict[str, Problem]
    fits: dict[str, Document]
    skipped: dict[str, str]
    model: SurveyModel
    checker: Checker
    notes: tuple[str, ...]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """planet, then the columns of :attr:`Posterior.summary`, then trusted."""
        fits, count = self.fits.values(), len(self.free)
        levels = [np.quantile(fit["samples"], list(PERCENTILES.values()), axis=0).T for fit in fits]
        frame = pd.DataFrame(np.concatenate(levels), columns=list(PERCENTILES))
        frame.insert(0, "planet", np.repeat(list(self.fits), count))
        frame.insert(1, "parameter", np.tile(self.free, len(fits)))
        frame["constraint"] = np.concatenate([fit["constraints"] for fit in fits])
        return frame.assign(trusted=np.repeat([fit["trusted"] for fit in fits], count))

    @cached_property
    def planets(self) -> pd.DataFrame:
        """A row for every planet, skipped ones too: whether it is trusted, why, and how it went."""
        rows = [
            {"planet": name} | _diagnostics(fit)
            if (fit := self.fits.get(name))
            else {
                "planet": name,
                "trusted": False,
                "method": "skipped",
                "verdict": self.skipped[name],
            }
            for name in self.systems["planet"]
        ]
        return pd.DataFrame(rows, columns=["planet", *_DIAGNOSTICS])

    @property
    def quartiles(self) -> pd.DataFrame:
        """The Ariel challenge's table, whose "quartiles" are the percentiles 16, 50 and 84."""
        by_name = self.summary.set_index(["parameter", "planet"]).sort_index(
            level=0, sort_remaining=False
        )
        columns = {
            f"{short}_q{number}": by_name.loc[name, level]
            for name, short in _CHALLENGE_NAMES.items()
            if name in self.free
            for number, level in enumerate(("p16", "p50", "p84"), 1)
        }
        return pd.DataFrame(columns, index=list(self.fits)).reset_index(names="planet_ID")

    def samples(self, planet: str) -> pd.DataFrame:
        """Equally weighted, with repeats: see the planet's ``effective_samples``."""
        return pd.DataFrame(self.fits[self._fitted(planet)]["samples"], columns=self.free)

    def temperature(self, planet: str) -> float:
        """In K: the median, or the value that it was fixed at."""
        if TEMPERATURE in self.free:
            return float(self.samples(planet)[TEMPERATURE].median())
        return float(self.problems[planet].priors[TEMPERATURE].quantile(0.5))

    def posterior(self, planet: str) -> Posterior:
        """All that :func:`retrieval.transit.retrieve` gives, from the same samples drawn again."""
        problem, checker = self.problems[self._fitted(planet)], self.checker
        return check(
            problem, checker.proposal, checker.particles, checker.seed_for(problem)
        ).posterior

    def write_tables(self, folder: PathLike) -> None:
        *texts, samples = (Path(folder, name) for name in FILES)
        for path, table in zip(texts, (self.summary, self.planets, self.quartiles), strict=True):
            write_csv(table, path)
        arrays = [fit["samples"] for fit in self.fits.values()]
        frame = pd.DataFrame(np.concatenate(arrays), columns=self.free)
        numbers = np.repeat(np.arange(len(arrays)), list(map(len, arrays)))
        frame.insert(0, "planet", pd.Categorical.from_codes(numbers, list(self.fits)))
        with replacing(samples) as temporary:
            frame.to_parquet(temporary, index=False)

    def _fitted(self, planet: str) -> str:
        name = find_name(str(planet), list(self.systems["planet"]), "planet")
        if name in self.skipped:
            raise InputError(f"Planet {name} was skipped. {self.skipped[name]}")
        return name


def _diagnostics(fit: Document) -> dict[str, object]:
    doubts = [Doubt.restore(document) for document in fit["doubts"]]
    remarks = [Remark.restore(document) for document in fit["remarks"]]
    shown = fit | {"warnings": len(doubts), "verdict": verdict_of(doubts, remarks)}
    return {key: np.asarray(shown[key]).item() for key in _DIAGNOSTICS}
