"""What a survey found, and the tables made from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from retrieval.support.checkpoints import Document
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, replacing
from retrieval.support.names import find_name
from retrieval.support.store import read_document
from retrieval.tables import write_csv
from retrieval.transit.forward.profiles import TEMPERATURE
from retrieval.transit.retrieving.posterior import PERCENTILES, Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.verdicts import Doubt, Remark, verdict_of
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
        fits: by planet, the diagnostics of those that could be fitted.
        skipped: why each of the others was.
        shared_priors: by parameter, in words, those that the planets have in common.
        notes: what was read and assumed, in sentences.
    """

    systems: pd.DataFrame
    free: tuple[str, ...]
    fits: dict[str, Document]
    skipped: dict[str, str]
    model: SurveyModel
    checker: Checker
    shared_priors: dict[str, str]
    notes: tuple[str, ...]

    @property
    def problems(self) -> Mapping[str, Problem]:
        return self.checker.problems

    @cached_property
    def summary(self) -> pd.DataFrame:
        """planet, then the columns of :attr:`Posterior.summary`, then trusted."""
        fits, count = self.fits.values(), len(self.free)
        levels = [fit["percentiles"] for fit in fits]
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
        if isinstance(samples := self.fits[self._fitted(planet)]["samples"], Path):
            samples = read_document(samples, lambda document, _: document["samples"])
        return pd.DataFrame(samples, columns=self.free)

    def temperature(self, planet: str) -> float:
        """In K: the median, or the value that it was fixed at."""
        if TEMPERATURE in self.free:
            percentiles = self.fits[self._fitted(planet)]["percentiles"]
            return float(percentiles[self.free.index(TEMPERATURE), list(PERCENTILES).index("p50")])
        return float(self.problems[planet].priors[TEMPERATURE].quantile(0.5))

    def posterior(self, planet: str) -> Posterior:
        """All that :func:`retrieval.transit.retrieve` gives, from the same samples drawn again."""
        return self.checker.checked(self.checker.problems.planets[self._fitted(planet)]).posterior

    def write_tables(self, folder: PathLike) -> None:
        *texts, samples = (Path(folder, name) for name in FILES)
        for path, table in zip(texts, (self.summary, self.planets, self.quartiles), strict=True):
            write_csv(table, path)
        fields = [("planet", pa.string()), *((name, pa.float32()) for name in self.free)]
        schema = pa.schema(fields)
        # A planet at a time, so that the samples of thousands are never in memory together.
        with replacing(samples) as temporary, parquet.ParquetWriter(temporary, schema) as writer:
            for name in self.fits:
                frame = self.samples(name).assign(planet=name)
                writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))

    def _fitted(self, planet: str) -> str:
        if planet in self.fits:
            return planet
        name = find_name(str(planet), list(self.systems["planet"]), "planet")
        if name in self.skipped:
            raise InputError(f"Planet {name} was skipped. {self.skipped[name]}")
        return name


def _diagnostics(fit: Document) -> dict[str, object]:
    doubts = [Doubt.restore(document) for document in fit["doubts"]]
    remarks = [Remark.restore(document) for document in fit["remarks"]]
    shown = fit | {"warnings": len(doubts), "verdict": verdict_of(doubts, remarks)}
    return {key: np.asarray(shown[key]).item() for key in _DIAGNOSTICS}
