"""A retrieval's samples, and what they say: measurements, limits, and reasons for doubt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.stats import chi2

from retrieval.sampling.samples import Samples
from retrieval.support.names import listing
from retrieval.support.reasons import Reason
from retrieval.transit.forward.components import Parameter
from retrieval.transit.forward.composition import MASS
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import LogUniform, Uniform
from retrieval.transit.retrieving import detection, systems
from retrieval.transit.retrieving.constraints import Density
from retrieval.transit.retrieving.derived import derived_constraints
from retrieval.transit.retrieving.likelihood import Evaluation
from retrieval.transit.retrieving.opacity_error import OpacityError
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.residuals import MOST_ERROR_FACTOR, Residuals, outlying
from retrieval.transit.retrieving.verdicts import POOR_FITS, Doubt, Remark, verdict_of

PERCENTILES = {"p16": 0.16, "p50": 0.5, "p84": 0.84, "upper95": 0.95}
_SPARE_BINS = 5
NOT_MODELLED = (
    "Not modelled: any effect or gas that is not named here; refraction; errors in the data that "
    "are correlated between points. Star spots can mimic haze and water."
)


@dataclass(frozen=True, eq=False)
class Posterior:
    """What :func:`retrieval.transit.retrieve` found.

    Attributes:
        problem: the data, the priors and the likelihood.
        found: the likelihood's evaluations of the sampler's points.
        sampler: the evidence, and the diagnostics of convergence.
        opacity_error: what the opacities' own error does to this fit.
        bayes_factors: if asked for, each gas's ``log_bayes_factor``, its ``error`` and
            ``converged``.
        advice: if the fit is poor, the extension that is most likely to mend it.
        options: those of :func:`retrieve`, as plain values.
    """

    problem: Problem
    found: Evaluation
    sampler: Samples
    opacity_error: OpacityError
    bayes_factors: pd.DataFrame | None = None
    advice: Reason | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def cdfs(self) -> np.ndarray:
        """(samples, parameters) their places in the priors, shifted by the opacities' error."""
        cdfs, random = np.array(self.found.cdf, float), np.random.default_rng(0)
        for name, shift in self.opacity_error.shifts.items():
            prior, axis = self.problem.priors[name], self.problem.likelihood.free.index(name)
            moved = cdfs[:, axis] + random.normal(0, shift, len(cdfs)) / np.ptp(
                jax.tree.leaves(prior)
            )
            # Reflecting at the edges leaves a uniform prior uniform.
            cdfs[:, axis] = 1 - np.abs(1 - moved % 2)
        return cdfs

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A column for each fitted parameter, equally weighted. ``problem.declared`` has units."""
        likelihood = self.problem.likelihood
        columns = zip(likelihood.free, self.cdfs.T, strict=True)
        values = {
            name: np.asarray(self.problem.priors[name].quantile(cdf)) for name, cdf in columns
        }
        return pd.DataFrame(values, dtype=float)

    @cached_property
    def derived(self) -> pd.DataFrame:
        """What follows from each of the :attr:`samples`, such as ``log_metallicity``."""
        return pd.DataFrame(self.problem.likelihood.derived(self.cdfs), dtype=float)

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        """The parameters of the summary: those fitted, then those derived that are not gases."""
        chemistry = self.problem.likelihood.model.composition.chemistry
        derived = {one.name: one for one in chemistry.declare_derived() if not one.gas}
        return {name: self.problem.declared[name] for name in self.samples} | derived

    @cached_property
    def all_samples(self) -> pd.DataFrame:
        """The :attr:`samples`, with the derived columns that the summary has."""
        return self.samples.join(self.derived)[list(self.declared)]

    @cached_property
    def spectra(self) -> np.ndarray:
        """(samples, bins) their depths on ``problem.binned``, without offsets."""
        return 1e-6 * np.asarray(self.found.spectrum, float)

    @cached_property
    def densities(self) -> dict[str, Density]:
        return dict(zip(self.samples, map(Density.of, self.cdfs.T), strict=True))

    @cached_property
    def constraints(self) -> dict[str, str]:
        """By parameter: measured, tentative, upper limit, lower limit or unconstrained."""
        constraints = {name: density.constraint for name, density in self.densities.items()}
        constraints |= dict.fromkeys(self._tentative, "tentative")
        return constraints | self._derived_constraints(list(self.declared)[len(constraints) :])

    @property
    def summary(self) -> pd.DataFrame:
        """The columns parameter, p16, p50, p84, upper95 and constraint."""
        return summary_of(self.all_samples, self.constraints)

    @cached_property
    def evidences(self) -> dict[str, detection.Evidence]:
        """For each abundance whose lower side is closed. Any ``bayes_factors`` take precedence."""
        found = {}
        for name, gas in self.problem.gases.items():
            if (density := self.densities[name]).constraint in ("measured", "lower limit"):
                size, likelihood = self.sampler.effective_size, self.problem.likelihood
                found[name] = detection.evidence(likelihood, self.found, name, density.peak, size)
                if self.bayes_factors is not None:
                    refitted = float(self.bayes_factors["log_bayes_factor"][gas])
                    found[name] = found[name]._replace(log_bayes_factor=refitted)
        return found

    @cached_property
    def opacity_widths(self) -> dict[str, float]:
        """For each abundance, the standard deviation in dex that the opacities' error alone gives.

        A posterior's mean moves with the data by its covariance with the gradient of the log
        likelihood, which carries the error of the spectrum's shape over to the abundance.
        """
        likelihood, error, values = (
            self.problem.likelihood,
            self.opacity_error,
            self.found.parameters,
        )
        residuals = jax.vmap(likelihood.aligned)(values) - self.found.spectrum
        gradients = np.asarray(
            jax.vmap(likelihood.gaussian.solve)(residuals, values[Noise.EXTRA]), float
        )
        widths = {}
        for name, shift in error.shifts.items():
            response = (values[name] - values[name].mean(dtype=float)) @ gradients / len(gradients)
            variance = max(shift**2 + float(response @ error.shape_covariance @ response), 0.0)
            widths[name] = min(float(np.sqrt(variance)), self.samples[name].std())
        return widths

    def median(self, name: str) -> float:
        """Of a parameter, fitted or fixed."""
        if name in self.samples:
            return float(self.samples[name].median())
        return float(self.problem.priors[name].quantile(0.5))

    @cached_property
    def offsets(self) -> np.ndarray:
        """(instruments,) the median offsets, as fractions."""
        names = self.problem.likelihood.noise.offset_names
        # The two limbs count as instruments, but have no offset between them.
        offsets = np.zeros(len(self.problem.binned.instruments))
        offsets[1 : 1 + len(names)] = list(map(self.median, names))
        return 1e-6 * offsets

    @property
    def aligned(self) -> np.ndarray:
        """The binned depths without their instruments' offsets."""
        return self.problem.binned.depth - self.offsets[self.problem.binned.instrument]

    @cached_property
    def residuals(self) -> np.ndarray:
        """In ppm, the binned depths minus the median model."""
        return 1e6 * (self.aligned - np.median(self.spectra, 0))

    @property
    def misfit(self) -> float:
        """In ppm, the median of the extra noise."""
        return self.median(Noise.EXTRA)

    @cached_property
    def error_factor(self) -> float:
        """The most by which an instrument's error bars must be multiplied for the model to fit."""
        return max(part.error_factor() for part in self._by_instrument())

    @cached_property
    def outliers(self) -> np.ndarray:
        """Booleans for the points of ``problem.observation`` that stand far off the model."""
        points, binned = self.problem.observation, self.problem.binned
        bins = np.empty(len(points), int)
        for number in range(len(binned.instruments)):
            own, theirs = points.instrument == number, np.flatnonzero(binned.instrument == number)
            middles = (binned.wavelength[theirs][1:] + binned.wavelength[theirs][:-1]) / 2
            bins[own] = theirs[np.searchsorted(middles, points.wavelength[own])]
        residuals = 1e6 * (points.depth - binned.depth[bins]) + self.residuals[bins]
        variances = (1e6 * points.error) ** 2 + self.opacity_error.covariance.diagonal()[bins]
        return outlying(residuals / np.sqrt(variances))

    @property
    def is_flat(self) -> bool:
        """Whether a level for each instrument explains the data, at a p-value above 0.01."""
        if self._detected:
            return False
        data = self.problem.binned
        weights = 1 / (data.error**2 + 1e-12 * self.opacity_error.stray)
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
        if (mass := self.median(MASS.name)) > systems.HEAVIEST_PLANET:
            found.append(
                Doubt.BROWN_DWARF(mass=mass, jupiters=mass / systems.EARTH_MASSES_PER_JUPITER)
            )
        found += [doubt for part in self._by_instrument() for doubt in part.doubts()]
        points, bins = len(self.problem.observation), len(self.problem.binned)
        if bins < (free := self.samples.shape[1]) + _SPARE_BINS:
            found.append(Doubt.TOO_FEW_BINS(points=points, bins=bins, free=free))
        # A flat spectrum only says that the air is cold, heavy or cloudy, so edges are its answer.
        return found if self.is_flat else [*found, *self._edges()]

    @cached_property
    def remarks(self) -> list[Reason]:
        """Whether the spectrum is flat, any advice, why a gas is tentative, and outlying points."""
        found = [Remark.FLAT()] if self.is_flat else []
        found += [self.advice] if self.advice else []
        found += self._tentative.values()
        if len(places := self.problem.observation.wavelength[self.outliers]):
            found.append(Remark.OUTLIERS(count=len(places), places=_wavelengths(places)))
        if len(places := self.problem.binned.wavelength[self.opacity_error.stray > 0]):
            found.append(Remark.SET_ASIDE(places=_wavelengths(places)))
        return found

    @property
    def warnings(self) -> list[str]:
        """The :attr:`doubts` as sentences."""
        return [str(doubt) for doubt in self.doubts]

    @property
    def is_poor(self) -> bool:
        """Whether the model fails to fit."""
        return any(doubt.code in POOR_FITS for doubt in self.doubts)

    @property
    def trusted(self) -> bool:
        """Whether there is no doubt but a prior's edge, where the result is that prior's."""
        return all(doubt.code is Doubt.PRIOR_EDGE for doubt in self.doubts)

    @property
    def verdict(self) -> str:
        """The first thing to read."""
        return verdict_of(self.doubts, self.remarks)

    @property
    def notes(self) -> tuple[str, ...]:
        sampler = self.sampler
        return (
            *self.problem.notes,
            self.problem.description,
            f"Fit: beyond the opacities' own error, the error bars need a factor of "
            f"{self.error_factor:.2f}; up to {MOST_ERROR_FACTOR:g} is a good fit.",
            f"Sampler: R-hat {sampler.r_hat:.3f}, {sampler.effective_size:,.0f} effective samples, "
            f"log evidence {sampler.log_evidence:.2f} ± {sampler.log_evidence_error:.2f}. The "
            "evidence is for depths in ppm.",
            NOT_MODELLED,
        )

    @property
    def _detected(self) -> set[str]:
        return self.evidences.keys() - self._tentative.keys()

    def _derived_constraints(self, names: list[str]) -> dict[str, str]:
        arguments = self.problem.likelihood, self.cdfs, self.derived[names]
        if not (seen := self._detected):
            # Without a detected gas, such a number rests on hints and on the priors.
            found, hints = derived_constraints(*arguments, [], []), ("measured", "lower limit")
            return {name: "tentative" if one in hints else one for name, one in found.items()}
        capped = [name for name in seen if self.densities[name].piled(self.densities[name].high)]
        return derived_constraints(*arguments, self.problem.gases.keys() - seen, capped)

    @cached_property
    def _tentative(self) -> dict[str, Reason]:
        """By abundance, why it is."""
        found = {}
        for name, (log_factor, point, support) in self.evidences.items():
            gas, wavelength = self.problem.gases[name], float(self.problem.binned.wavelength[point])
            if log_factor < detection.LEAST_LOG_BAYES_FACTOR:
                found[name] = Remark.WEAK_EVIDENCE(gas=gas, log_bayes_factor=log_factor)
            elif log_factor - support < detection.LEAST_LOG_BAYES_FACTOR:
                found[name] = Remark.ONE_POINT(gas=gas, wavelength=wavelength)
        return found

    def _by_instrument(self) -> list[Residuals]:
        covariance = self.opacity_error.covariance + np.diag(self.opacity_error.stray)
        return Residuals.by_instrument(self.problem.binned, self.residuals, covariance)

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


def summary_of(samples: pd.DataFrame, constraints: dict[str, str]) -> pd.DataFrame:
    """A row for each column of the samples, with its percentiles and its constraint."""
    frame = samples.quantile(list(PERCENTILES.values())).set_axis(list(PERCENTILES)).T
    return frame.assign(constraint=constraints).rename_axis("parameter").reset_index()


def _wavelengths(values: np.ndarray) -> str:
    return listing(map("{:.4g}".format, values), 8)
