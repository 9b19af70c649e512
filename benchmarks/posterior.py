"""Our sampler beside nautilus and dynesty, which are given our compiled likelihood for nothing."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
import numpy as np

_NAUTILUS_LIVE, _EFFECTIVE = 1000, 1000
# With shorter walks, dynesty's medians have not settled.
_DYNESTY_LIVE, _WALKS = 500, 120

# Equally weighted points of the cube, the log evidence, and the evaluations that they took.
Result = tuple[np.ndarray, float, int]


def _simulated(centres: np.ndarray, system: dict[str, float], error: float, **truth: float) -> Any:
    from retrieval import transit

    bins = transit.Bins.from_centres(centres)
    model = transit.ForwardModel.build(bins, ["H2O", "CO2", "CH4", "Na"])
    depths = np.random.default_rng(0).normal(model(system | truth), error)
    return transit.Observation.from_arrays(bins.centres, bins.widths, depths, error)


def wasp39b() -> tuple[Any, dict[str, Any]]:
    """The file that RETRIEVAL_WASP39B names, or else a simulated spectrum like NIRSpec PRISM's."""
    system = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
    truth = {"temperature": 900, "log_H2O": -3, "log_CO2": -4.5, "log_Na": -5.5}
    truth |= {"planet_radius": 1.22, "log_cloud_pressure": -2.5}
    centres = np.geomspace(0.55, 5.3, 200)
    return os.environ.get("RETRIEVAL_WASP39B") or _simulated(centres, system, 1e-4, **truth), system


def two_modes() -> tuple[Any, dict[str, Any]]:
    """A clear sub-Neptune in one water band, which a trace of water fits as well as steam does."""
    system = {"star_radius": 0.45, "planet_mass": 0.03, "planet_radius": 0.24}
    spectrum = _simulated(np.linspace(1.13, 1.65, 25), system, 3e-5, temperature=600, log_H2O=-4.7)
    clear = {"log_cloud_pressure": 1, "log_haze": -9, "haze_slope": -4}
    return spectrum, system | {"priors": clear | {"log_H2O": (-12, 0), "temperature": (400, 800)}}


def fresh() -> tuple[Any, dict[str, Any]]:
    """A cool, cloudy Saturn with methane, which played no part in the sampler's design."""
    system = {"star_radius": 0.8, "planet_mass": 0.35, "planet_radius": 0.95}
    truth = {"temperature": 750, "log_H2O": -3.2, "log_CH4": -3.8, "log_cloud_pressure": -1.7}
    return _simulated(np.geomspace(0.85, 5.1, 90), system, 5e-5, **truth), system


SPECTRA = {"wasp39b": wasp39b, "two modes": two_modes, "fresh": fresh}


def nautilus(likelihood: Any) -> Result:
    """Each core evaluates a block of points, and trains its share of the networks."""
    from nautilus import Sampler

    cores = joblib.cpu_count()
    with ThreadPoolExecutor(cores) as threads:
        sampler = Sampler(
            lambda points: points,
            lambda points: np.concatenate([*threads.map(likelihood, np.split(points, cores))]),
            len(likelihood.sampled),
            n_live=_NAUTILUS_LIVE,
            n_batch=200 * cores,
            vectorized=True,
            pool=(None, cores if cores > 1 else None),
            seed=0,
        )
        sampler.run(n_eff=_EFFECTIVE, discard_exploration=True)
    points, log_weights, _ = sampler.posterior()
    weights = np.exp(log_weights) / np.exp(log_weights).sum()
    return np.random.default_rng(0).choice(points, 10_000, p=weights), sampler.log_z, sampler.n_like


def dynesty(likelihood: Any) -> Result:
    """It asks for one point at a time, in a walk on each core."""
    from dynesty import NestedSampler

    random, cores = np.random.default_rng(0), joblib.cpu_count()
    with ThreadPoolExecutor(cores) as threads:
        sampler = NestedSampler(
            lambda point: float(likelihood(point[None])[0]),
            lambda point: point,
            len(likelihood.sampled),
            nlive=_DYNESTY_LIVE,
            walks=_WALKS,
            rstate=random,
            pool=threads,
            queue_size=cores,
        )
        sampler.run_nested(print_progress=False)
    found = sampler.results
    return found.samples_equal(random), found.logz[-1], found.ncall.sum()


def comparison(spectrum: str, peer: Callable[[Any], Result]) -> str:
    import pandas as pd

    from retrieval import transit

    (observation, options), seconds = SPECTRA[spectrum](), []
    for seed in range(2):
        start = time.perf_counter()
        ours = transit.retrieve(observation, **options, seed=seed, progress=False)
        seconds.append(time.perf_counter() - start)
    likelihood, start = ours.problem.likelihood, time.perf_counter()
    points, log_evidence, evaluations = peer(likelihood)
    peer_seconds = time.perf_counter() - start
    theirs = likelihood.evaluate(likelihood.cubes(points, np.random.default_rng(0))).parameters
    own, other = (
        pd.DataFrame(one)[list(likelihood.free)] for one in (ours.found.parameters, theirs)
    )
    gaps = (own.median() - other.median()).abs() / own.std()
    return (
        f"Ours on {spectrum}, {len(likelihood.free)} parameters: {seconds[0]:.0f} s first and "
        f"{seconds[1]:.0f} s warm, {ours.sampler.evaluations:,} evaluations, log evidence "
        f"{ours.sampler.log_evidence:.2f}.\n"
        f"{peer.__name__}: {peer_seconds:.0f} s ({peer_seconds / seconds[0]:.1f}x first, "
        f"{peer_seconds / seconds[1]:.1f}x warm), {evaluations:,} evaluations, log evidence "
        f"{log_evidence:.2f}. Medians differ by {gaps.mean():.2f} deviations on average, and at "
        f"most by {gaps.max():.2f} ({gaps.idxmax()})."
    )
