"""From an observed spectrum to its posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retrieval.sampling.nested import EmptyPriorError, explore
from retrieval.sampling.sampler import refine, sample
from retrieval.sampling.samples import Samples
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.progress import progress_bar
from retrieval.transit.forward.choices import Choices, component_document, components_of
from retrieval.transit.observations import Observation, read_observation
from retrieval.transit.observations.limbs import LimbSpectra
from retrieval.transit.observations.reading import Spectrum, expected_depth
from retrieval.transit.observations.units import depth_unit
from retrieval.transit.retrieving import opacity_error as opacity_errors
from retrieval.transit.retrieving.extensions import advice_for
from retrieval.transit.retrieving.opacity_error import OpacityError
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.priors import Change
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.retrieving.systems import system_of

PARTICLES = 1000
_PARTICLE_RANGE = 200, 100_000
IMPOSSIBLE = (
    "Almost no atmosphere within the priors is possible: each is unbound, or its gases add up to "
    "more than 1. Check the planet's mass (Jupiters) and radius, and the priors."
)


def retrieve(
    spectra: Observation | Spectrum | Sequence[Spectrum],
    *,
    planet: str | None = None,
    star_radius: float | None = None,
    planet_mass: float | None = None,
    planet_radius: float | None = None,
    star_radius_error: float | None = None,
    planet_mass_error: float | None = None,
    star_temperature: float | None = None,
    gases: str | Sequence[str] | None = None,
    priors: Mapping[str, Change] | None = None,
    opacity: PathLike | None = None,
    opacity_error: float = 1.0,
    top: float | None = None,
    components: Choices = (),
    significance: bool = False,
    particles: int = PARTICLES,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """Fit an atmosphere to a transit spectrum. Read the result's ``verdict`` first.

    Args:
        spectra: an observation, or what :func:`read_observation` reads. See :func:`read_limbs` too.
        planet: its name in the built-in catalogue, which fills in the system's values.
        star_radius: in Suns.
        planet_mass: in Jupiters.
        planet_radius: in Jupiters, roughly: it checks the depths' unit and centres the prior.
        star_radius_error: if given, the star's radius is fitted too, with this standard deviation.
        planet_mass_error: likewise.
        star_temperature: in K, for its spots and for wide bins. By default, by its radius.
        gases: by default H2O, CO2, CH4, CO, NH3 and SO2, with Na and K if there are data below
            1.1 µm.
        priors: by parameter, a (low, high) range, or a number to fix it at.
        opacity: a folder of tables to use in place of the built-in ones, or "built-in". By
            default, any that were downloaded.
        opacity_error: a factor on the errors that the tables state. 0 takes them as exact.
        top: the pressure in bar at which the atmosphere ends; by default 1e-10.
        components: as for :meth:`ForwardModel.build`.
        significance: whether to fit again without each gas, for its Bayes factor.
        particles: in each of the sampler's runs.
        seed: the same one gives the same samples.
        progress: whether to draw a bar on a terminal.
    """
    particles = checked_particles(particles)
    system = system_of(planet, star_radius, planet_mass, planet_radius, star_temperature)
    star_radius, planet_mass, planet_radius, star_temperature, notes = system
    if not isinstance(spectra, Observation):
        spectra = read_observation(spectra, star_radius=star_radius, planet_radius=planet_radius)
    depth_unit(
        spectra.depth, "fraction", expected_depth(star_radius, planet_radius), "The spectrum"
    )
    spectra = replace(spectra, notes=(*notes, *spectra.notes))
    chosen = components_of(
        [*components_of(components), *(["limbs"] if isinstance(spectra, LimbSpectra) else [])]
    )
    problem = Problem.build(
        spectra,
        Setup.build(spectra.bins, gases, opacity, top, chosen, opacity_error, star_temperature),
        star_radius=star_radius,
        planet_mass=planet_mass,
        planet_radius=planet_radius,
        star_radius_error=star_radius_error,
        planet_mass_error=planet_mass_error,
        priors=priors,
    )
    fits = 1 + len(problem.gases) if significance else 1
    with progress_bar("Sampling", fits, progress) as advance:
        posterior = solve(problem, particles, seed, significance, advance)
    options = problem.system | {
        "star_temperature": star_temperature,
        "gases": list(problem.setup.opacities.gases),
        "opacity": problem.setup.opacities.origin,
        "opacity_error": opacity_error,
        "top": problem.setup.model.top,
        "significance": significance,
        "particles": particles,
        "seed": seed,
        "priors": {
            name: np.asarray(ends, float).tolist() for name, ends in problem.changes.items()
        },
        "components": list(map(component_document, chosen)),
    }
    advice = advice_for(posterior) if posterior.is_poor else None
    return replace(posterior, advice=advice, options=options)


def checked_particles(particles: int) -> int:
    if not _PARTICLE_RANGE[0] <= particles <= _PARTICLE_RANGE[1]:
        raise InputError("There must be {} to {:,} particles.".format(*_PARTICLE_RANGE))
    return particles


def solve(
    problem: Problem,
    particles: int,
    seed: int,
    significance: bool = False,
    advance: Callable[[float], None] = lambda fraction: None,
    error: OpacityError | None = None,
) -> Posterior:
    """:func:`retrieve`, for a problem that is built already.

    The opacities' ``error`` is by default found about a first fit. Models whose evidences are to be
    compared must share one.
    """
    tested = problem.gases if significance else {}
    likelihood, random = problem.likelihood.summed(), np.random.default_rng(seed)
    if error is None:
        likelihood = opacity_errors.guessed(likelihood)
    else:
        error = error.shared_with(likelihood.free)
        likelihood = likelihood.correlated(error.added)
    likelihood.compile()
    try:
        cube, spent = explore(likelihood, len(likelihood.sampled), particles, seed)
    except EmptyPriorError:
        raise InputError(IMPOSSIBLE) from None
    if error is None:
        first_fit = likelihood.cubes(random.permutation(cube)[:particles])
        cdfs = likelihood.evaluate(first_fit).cdf
        likelihood, error = opacity_errors.fitted(likelihood, cdfs)
    full = refine(likelihood, cube, particles, particles, seed, advance)
    full = full._replace(evaluations=full.evaluations + spent)
    factors = {}
    for name, gas in tested.items():
        without = sample(likelihood.without(name), cube.shape[1], particles, seed + 1, advance)
        factors[gas] = _bayes_factor(full, without)
    frame = pd.DataFrame.from_dict(factors, orient="index").rename_axis("gas") if factors else None
    found = likelihood.evaluate(likelihood.cubes(full.cube, random))
    return Posterior(replace(problem, likelihood=likelihood), found, full, error, frame)


def _bayes_factor(full: Samples, without: Samples) -> dict[str, float | bool]:
    return {
        "log_bayes_factor": full.log_evidence - without.log_evidence,
        "error": float(np.hypot(full.log_evidence_error, without.log_evidence_error)),
        "converged": full.converged and without.converged,
    }
