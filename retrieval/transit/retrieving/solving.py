"""From an observed spectrum to its posterior."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from retrieval.sampling.sampler import EmptyPriorError, Samples, sample
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.progress import progress_bar
from retrieval.transit.forward.components import Component
from retrieval.transit.observations import Observation, read_observation
from retrieval.transit.observations.reading import Spectrum, expected_depth
from retrieval.transit.observations.units import depth_unit
from retrieval.transit.retrieving.likelihood import BATCH
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.priors import Change
from retrieval.transit.retrieving.problem import TOP_BAR, Problem, Setup

PARTICLES = 1000
_PARTICLE_RANGE = 200, 100_000
IMPOSSIBLE = (
    "Almost no atmosphere within the priors is possible: each is unbound, or its gases add up to "
    "more than 1. Check the planet's mass (Jupiters) and radius, and the priors."
)


def retrieve(
    spectra: Observation | Spectrum | Sequence[Spectrum],
    *,
    star_radius: float,
    planet_mass: float,
    planet_radius: float,
    star_radius_error: float | None = None,
    planet_mass_error: float | None = None,
    gases: str | Sequence[str] | None = None,
    priors: Mapping[str, Change] | None = None,
    opacity: PathLike | None = None,
    top: float = TOP_BAR,
    components: Sequence[Component] = (),
    significance: bool = False,
    particles: int = PARTICLES,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """Fit an atmosphere to a transit spectrum. Read the result's ``verdict`` first.

    Args:
        spectra: an observation, or what :func:`read_observation` reads.
        star_radius: in Suns.
        planet_mass: in Jupiters.
        planet_radius: in Jupiters, roughly: it checks the depths' unit and centres the prior.
        star_radius_error: if given, the star's radius is fitted too, with this standard deviation.
        planet_mass_error: likewise.
        gases: by default H2O, CO2, CH4, CO, NH3 and SO2, with Na and K if there are data below
            1.1 µm.
        priors: by parameter, a (low, high) range, or a number to fix it at.
        opacity: a folder of tables to use in place of the built-in ones.
        top: the pressure in bar at which the atmosphere ends.
        components: as for :meth:`ForwardModel.build`.
        significance: whether to fit again without each gas, for its Bayes factor.
        particles: in each of the sampler's runs.
        seed: the same one gives the same samples.
        progress: whether to draw a bar on a terminal.
    """
    particles = checked_particles(particles)
    if not isinstance(spectra, Observation):
        spectra = read_observation(spectra, star_radius=star_radius, planet_radius=planet_radius)
    depth_unit(
        spectra.depth, "fraction", expected_depth(star_radius, planet_radius), "The spectrum"
    )
    problem = Problem.build(
        spectra,
        Setup.build(spectra.bins, gases, opacity, top, components),
        star_radius=star_radius,
        planet_mass=planet_mass,
        planet_radius=planet_radius,
        star_radius_error=star_radius_error,
        planet_mass_error=planet_mass_error,
        priors=priors,
    )
    return solve(problem, particles, seed, significance, progress)


def checked_particles(particles: int) -> int:
    """Rounded up to whole batches."""
    if not _PARTICLE_RANGE[0] <= particles <= _PARTICLE_RANGE[1]:
        raise InputError("There must be {} to {:,} particles.".format(*_PARTICLE_RANGE))
    return particles + -particles % BATCH


def solve(
    problem: Problem, particles: int, seed: int, significance: bool = False, progress: bool = False
) -> Posterior:
    """:func:`retrieve`, for a problem that is built already."""
    likelihood = problem.likelihood.summed()
    tested = problem.gases if significance else {}
    with progress_bar("Sampling", 1 + len(tested), progress) as advance:
        fit = partial(sample, dimensions=len(likelihood.free), particles=particles, advance=advance)
        try:
            full = fit(likelihood, seed=seed)
        except EmptyPriorError:
            raise InputError(IMPOSSIBLE) from None
        factors = {
            gas: _bayes_factor(full, fit(likelihood.without(name), seed=seed + 1))
            for name, gas in tested.items()
        }
    frame = pd.DataFrame.from_dict(factors, orient="index").rename_axis("gas") if factors else None
    return Posterior.of(problem, likelihood.evaluate_all(full.cube, particles), full, frame)


def _bayes_factor(full: Samples, without: Samples) -> dict[str, float | bool]:
    return {
        "log_bayes_factor": full.log_evidence - without.log_evidence,
        "error": float(np.hypot(full.log_evidence_error, without.log_evidence_error)),
        "converged": full.converged and without.converged,
    }
