"""A retrieval's samples, and what they say: measurements, limits, and reasons for doubt."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import chi2

from retrieval.sampling.sampler import Samples
from retrieval.transit.retrieving.likelihood import Evaluation
from retrieval.transit.retrieving.problem import Problem

PERCENTILES = {"p16": 0.16, "p50": 0.5, "p84": 0.84, "upper95": 0.95}
_EDGE = 0.02  # of the prior
_CLOSED = 1 / 20
_FITS_WITHIN = 0.15
_SPARE_BINS = 5
# A limit on these is an answer, so only the other end of their prior can cut a posterior short.
_OPEN_BELOW = ("log_", "extra_noise")
_NEVER_CUT = ("log_cloud_pressure", "cloud_cover", "haze_slope")
_PRIORS_EDGE = "the edge of its prior"
NOT_MODELLED = (
    "Not modelled: star spots and faculae, which can mimic haze and water; changes of temperature "
    "or composition with height or around the limb; cloud that is not grey; refraction; gases "
    "other than those listed; errors that are correlated between points. Absolute abundances can "
    "move by a dex with --top-pressure."
)


class Density(NamedTuple):
    """A posterior's density over its prior's, at both edges and at its peak."""

    low: float
    high: float
    peak: float

    @classmethod
    def of(cls, shares: np.ndarray) -> "Density":
        """From samples, each as the share of the prior below it."""
        ordered, tenth = np.sort(shares), max(1, len(shares) // 10)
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
        samples: a column for each fitted parameter, equally weighted. Offsets and
            ``extra_noise`` are in ppm.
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
        densities = dict(zip(free, map(Density.of, found.shares.T), strict=True))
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
        fitted = name in self.samples
        return float(self.samples[name].median()) if fitted else self.problem.priors[name].first

    @property
    def offsets(self) -> np.ndarray:
        """(instruments,) the median offsets, as fractions."""
        names = [name for name in self.problem.priors if name.startswith("offset_")]
        return 1e-6 * np.array([0, *map(self.median, names)])

    @property
    def aligned(self) -> np.ndarray:
        """The binned depths without their instruments' offsets."""
        return self.problem.binned.depth - self.offsets[self.problem.binned.instrument]

    @property
    def misfit(self) -> float:
        """In ppm: the extra noise, or if that was fixed, the scatter that the errors leave."""
        if "extra_noise" in self.samples:
            return self.median("extra_noise")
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
    def warnings(self) -> list[str]:
        """Every reason for doubt. There is none if all is well."""
        found, sampler = [], self.sampler
        if not sampler.converged:
            found.append(
                f"The sampler has not converged ({self._diagnostics()}). Raise --particles."
            )
        if self.misfit > self.tolerance:
            found.append(
                f"Poor fit: the model misses the data by {self.misfit:.0f} ppm beyond the errors, "
                f"and a good fit is within {self.tolerance:.0f} ppm."
            )
        bins, free = len(self.problem.binned), self.samples.shape[1]
        if bins < free + _SPARE_BINS:
            found.append(
                f"Too few bins: {len(self.problem.observation)} points make {bins} at the "
                f"opacities' resolution, for {free} parameters. Get finer ones with 'retrieval "
                "opacity download', fit fewer --gases, or add a spectrum."
            )
        return found + self._edge_warnings()

    @property
    def trusted(self) -> bool:
        """Whether there is no warning but of a prior's edge, where the result is that prior's."""
        return all(_PRIORS_EDGE in warning for warning in self.warnings)

    @property
    def verdict(self) -> str:
        """The first thing to read."""
        flat = "The spectrum is consistent with a flat line, so no gas is detected."
        good = "The model fits and the sampler converged."
        return " ".join([*[flat] * self.is_flat, *(self.warnings or [good])])

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            *self.problem.notes,
            f"Fit: the model misses by {self.misfit:.0f} ppm beyond the errors; up to "
            f"{self.tolerance:.0f} ppm is a good fit.",
            f"Sampler: {self._diagnostics()}. The evidence is for depths in ppm.",
            NOT_MODELLED,
        )

    def _diagnostics(self) -> str:
        sampler = self.sampler
        return (
            f"R-hat {sampler.r_hat:.3f}, {sampler.effective_size:,.0f} effective samples, log "
            f"evidence {sampler.log_evidence:.2f} ± {sampler.log_evidence_error:.2f}"
        )

    def _edge_warnings(self) -> list[str]:
        found, model = [], self.problem.likelihood.model
        for name, density in self.densities.items():
            prior = self.problem.priors[name]
            if name in _NEVER_CUT or prior.kind == "normal":
                continue
            low = density.piled(density.low) and not name.startswith(_OPEN_BELOW)
            for end, piled in ((prior.first, low), (prior.second, density.piled(density.high))):
                if piled:
                    table = name == "temperature" and end in np.asarray(model.temperatures)[[0, -1]]
                    edge = "the edge of the opacity tables" if table else _PRIORS_EDGE
                    found.append(f"{name} is piled against {edge}, at {end:.4g}.")
        values = {name: self.median(name) for name in model.parameters} | {
            name: column for name, column in self.samples.items() if name in model.parameters
        }
        air = model.atmospheres(values)
        if np.mean(air.jeans < 1.15 * model.least_jeans) > 0.2:
            found.append(
                "The atmosphere is at the edge of being unbound, which cuts the posterior short. "
                "Check the planet's mass, or lower the model's top with --top-pressure 1e-5."
            )
        return found
