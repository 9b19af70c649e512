"""A retrieval's samples, and what they say: measurements, limits, and reasons for doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import chi2

from retrieval.sampling.sampler import Samples
from retrieval.support.reasons import Code, Reason
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import LogUniform, Uniform
from retrieval.transit.retrieving.likelihood import Evaluation
from retrieval.transit.retrieving.problem import Problem

PERCENTILES = {"p16": 0.16, "p50": 0.5, "p84": 0.84, "upper95": 0.95}
_EDGE = 0.02  # This fraction of a prior is its edge.
_CLOSED = 1 / 20
_FITS_WITHIN = 0.15
_SPARE_BINS = 5
NOT_MODELLED = (
    "Not modelled: star spots and faculae, which can mimic haze and water; changes of temperature "
    "or composition with height or around the limb; cloud that is not grey; refraction; gases "
    "other than those listed; errors that are correlated between points. Absolute abundances can "
    "move by a dex with --top-pressure."
)


class Doubt(Code):
    """A reason to doubt a retrieval."""

    NOT_CONVERGED = (
        "The sampler has not converged (R-hat {r_hat:.3f}, {effective_size:,.0f} effective "
        "samples, log evidence uncertain by {log_evidence_error:.2f}). Raise --particles."
    )
    POOR_FIT = (
        "Poor fit: the model misses the data by {misfit:.0f} ppm beyond the errors, and a good fit "
        "is within {tolerance:.0f} ppm."
    )
    TOO_FEW_BINS = (
        "Too few bins: {points} points make {bins} at the opacities' resolution, for {free} "
        "parameters. Get finer ones with 'retrieval opacity download', fit fewer --gases, or add "
        "a spectrum."
    )
    PRIOR_EDGE = "{name} is piled against the edge of its prior, at {end:.4g}."
    TABLE_EDGE = "{name} is piled against the edge of the opacity tables, at {end:.4g}."
    NEARLY_UNBOUND = (
        "The atmosphere is at the edge of being unbound, which cuts the posterior short. Check the "
        "planet's mass, or lower the model's top with --top-pressure 1e-5."
    )


def verdict_of(doubts: Sequence[Reason], is_flat: bool) -> str:
    sentences = [str(doubt) for doubt in doubts] or ["The model fits and the sampler converged."]
    if is_flat:
        sentences.insert(0, "The spectrum is consistent with a flat line, so no gas is detected.")
    return " ".join(sentences)


class Density(NamedTuple):
    """A posterior's density over its prior's, at both edges and at its peak."""

    low: float
    high: float
    peak: float

    @classmethod
    def of(cls, cdf: np.ndarray) -> "Density":
        """From samples, each as the prior's cdf there."""
        ordered, tenth = np.sort(cdf), max(1, len(cdf) // 10)
        low, high = (ordered < _EDGE).mean() / _EDGE, (ordered > 1 - _EDGE).mean() / _EDGE
        narrowest = max((ordered[tenth:] - ordered[:-tenth]).min(), 1e-12)
        return cls(low, high, max(0.1 / narrowest, low, high))

    @property
    def constraint(self) -> str:
        """A side is closed if its edge has under a twentieth of the peak's density."""
        closed = (self.low < _CLOSED * self.peak) + 2 * (self.high < _CLOSED * self.peak)
        return ("unconstrained", "lower limit", "upper limit", "measured")[closed]

    def piled(self, edge: float) -> bool:
        return edge > max(0.3 * self.peak, 2)


@dataclass(frozen=True, eq=False)
class Posterior:
    """What :func:`retrieval.transit.retrieve` found.

    Attributes:
        problem: the data, the priors and the likelihood.
        samples: a column for each fitted parameter, equally weighted. Their units are in
            ``problem.declared``.
        spectra: (samples, bins) their depths on ``problem.binned``, without offsets.
        densities: by parameter.
        sampler: the evidence, and the diagnostics of convergence.
        bayes_factors: if asked for, each gas's ``log_bayes_factor``, its ``error`` and
            ``converged``.
    """

    problem: Problem
    samples: pd.DataFrame
    spectra: np.ndarray
    densities: dict[str, Density]
    sampler: Samples
    bayes_factors: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        problem: Problem,
        found: Evaluation,
        sampler: Samples,
        bayes_factors: pd.DataFrame | None = None,
    ) -> Self:
        """``found`` holds the likelihood's evaluations of the sampler's points."""
        free = problem.likelihood.free
        samples = pd.DataFrame({name: found.parameters[name] for name in free}, dtype=float)
        densities = dict(zip(free, map(Density.of, found.cdf.T), strict=True))
        spectra = 1e-6 * np.asarray(found.spectrum, float)
        return cls(problem, samples, spectra, densities, sampler, bayes_factors)

    @property
    def summary(self) -> pd.DataFrame:
        """The columns parameter, p16, p50, p84, upper95 and constraint."""
        frame = self.samples.quantile(list(PERCENTILES.values())).set_axis(list(PERCENTILES)).T
        frame["constraint"] = [self.densities[name].constraint for name in frame.index]
        return frame.rename_axis("parameter").reset_index()

    def median(self, name: str) -> float:
        """Of a parameter, fitted or fixed."""
        if name in self.samples:
            return float(self.samples[name].median())
        return float(self.problem.priors[name].quantile(0.5))

    @cached_property
    def offsets(self) -> np.ndarray:
        """(instruments,) the median offsets, as fractions."""
        return 1e-6 * np.array([0, *map(self.median, self.problem.likelihood.noise.offset_names)])

    @property
    def aligned(self) -> np.ndarray:
        """The binned depths without their instruments' offsets."""
        return self.problem.binned.depth - self.offsets[self.problem.binned.instrument]

    @property
    def misfit(self) -> float:
        """In ppm: the extra noise, or if that was fixed, the scatter that the errors leave."""
        if Noise.EXTRA in self.samples:
            return self.median(Noise.EXTRA)
        error = self.problem.binned.error
        excess = (self.aligned - np.median(self.spectra, 0)) ** 2 - error**2
        return 1e6 * float(np.sqrt(max(np.average(excess, weights=error**-2.0), 0)))

    @property
    def tolerance(self) -> float:
        """In ppm, the most :attr:`misfit` for which the model fits."""
        error = self.problem.binned.error
        # From the inner ends of the error bars, so that one noisy point adds no feature.
        amplitude = (self.aligned - error).max() - (self.aligned + error).min()
        return 1e6 * float(max(_FITS_WITHIN * amplitude, np.median(error)))

    @property
    def is_flat(self) -> bool:
        """Whether a level for each instrument explains the data, at a p-value above 0.01."""
        data = self.problem.binned
        weights = data.error**-2.0
        levels = np.bincount(data.instrument, weights * data.depth) / np.bincount(
            data.instrument, weights
        )
        misfit = (weights * (data.depth - levels[data.instrument]) ** 2).sum()
        return bool(chi2.sf(misfit, len(data) - len(levels)) > 0.01)

    @cached_property
    def doubts(self) -> list[Reason]:
        """Every reason for doubt. There is none if all is well."""
        found, sampler = [], self.sampler
        if not sampler.converged:
            names = ("r_hat", "effective_size", "log_evidence_error")
            found.append(Doubt.NOT_CONVERGED(**{name: getattr(sampler, name) for name in names}))
        if self.misfit > self.tolerance:
            found.append(Doubt.POOR_FIT(misfit=self.misfit, tolerance=self.tolerance))
        points, bins = len(self.problem.observation), len(self.problem.binned)
        if bins < (free := self.samples.shape[1]) + _SPARE_BINS:
            found.append(Doubt.TOO_FEW_BINS(points=points, bins=bins, free=free))
        return [*found, *self._edges()]

    @property
    def warnings(self) -> list[str]:
        """The :attr:`doubts` as sentences."""
        return [str(doubt) for doubt in self.doubts]

    @property
    def trusted(self) -> bool:
        """Whether there is no doubt but a prior's edge, where the result is that prior's."""
        return all(doubt.code is Doubt.PRIOR_EDGE for doubt in self.doubts)

    @property
    def verdict(self) -> str:
        """The first thing to read."""
        return verdict_of(self.doubts, self.is_flat)

    @property
    def notes(self) -> tuple[str, ...]:
        sampler = self.sampler
        return (
            *self.problem.notes,
            f"Fit: the model misses by {self.misfit:.0f} ppm beyond the errors; up to "
            f"{self.tolerance:.0f} ppm is a good fit.",
            f"Sampler: R-hat {sampler.r_hat:.3f}, {sampler.effective_size:,.0f} effective samples, "
            f"log evidence {sampler.log_evidence:.2f} ± {sampler.log_evidence_error:.2f}. The "
            "evidence is for depths in ppm.",
            NOT_MODELLED,
        )

    def _edges(self) -> Iterator[Reason]:
        for name, density in self.densities.items():
            prior, parameter = self.problem.priors[name], self.problem.declared[name]
            if not isinstance(prior, Uniform | LogUniform):
                continue
            sides = ("low", prior.low, density.low), ("high", prior.high, density.high)
            for side, end, height in sides:
                if density.piled(height) and parameter.limit not in (side, "both"):
                    at_table = parameter.tabulated and end in parameter.bounds
                    yield (Doubt.TABLE_EDGE if at_table else Doubt.PRIOR_EDGE)(name=name, end=end)
        model = self.problem.likelihood.model
        values = {name: self.samples.get(name, self.median(name)) for name in model.parameters}
        if np.mean(model.atmospheres(values).jeans < 1.15 * model.least_jeans) > 0.2:
            yield Doubt.NEARLY_UNBOUND()
