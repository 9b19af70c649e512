"""Our sampler beside dynesty, on one likelihood, each from cold with its compilation."""

import os
import time

import numpy as np

# Live points and steps of the random walk: its defaults, then a walk long enough to converge.
_EFFORTS = ((500, None), (500, 120))
WASP_39 = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}


def observed() -> object:
    """The file that RETRIEVAL_WASP39B names, or else a simulated spectrum like NIRSpec PRISM's."""
    from retrieval import transit

    if path := os.environ.get("RETRIEVAL_WASP39B"):
        return transit.read_observation(path)
    bins = transit.Bins.from_centres(np.geomspace(0.55, 5.3, 200))
    truth = {"temperature": 900, "log_H2O": -3, "log_CO2": -4.5, "log_Na": -5.5}
    model = transit.ForwardModel.build(bins, ["H2O", "CO2", "Na"])
    depths = model(WASP_39 | truth | {"planet_radius": 1.22, "log_cloud_pressure": -2.5})
    depths += np.random.default_rng(0).normal(0, 1e-4, 200)
    return transit.Observation.from_arrays(bins.centres, bins.widths, depths, 1e-4)


def comparison() -> str:
    import dynesty
    import jax
    import pandas as pd

    from retrieval import transit

    observation, start = observed(), time.perf_counter()
    ours = transit.retrieve(observation, **WASP_39, progress=False)
    our_seconds = time.perf_counter() - start
    likelihood = ours.problem.likelihood.summed()

    # Waiting for JAX's other thread would take longer than one spectrum does.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    lines = [
        f"posterior, {len(likelihood.free)} parameters: {our_seconds:.0f} s, "
        f"{ours.sampler.evaluations:,} evaluations, log evidence {ours.sampler.log_evidence:.2f} ± "
        f"{ours.sampler.log_evidence_error:.2f}."
    ]
    for live, walks in _EFFORTS:
        start = time.perf_counter()
        sampler = dynesty.NestedSampler(
            lambda point: float(np.asarray(likelihood(point[None]))[0]),
            lambda point: point,
            len(likelihood.sampled),
            nlive=live,
            walks=walks,
            rstate=np.random.default_rng(0),
        )
        sampler.run_nested(print_progress=False)
        seconds, found = time.perf_counter() - start, sampler.results
        cube = likelihood.cubes(found.samples_equal(random := np.random.default_rng(0)), random)
        theirs = pd.DataFrame(likelihood.evaluate_all(cube).parameters)[list(likelihood.free)]
        gaps = (ours.samples.median() - theirs.median()).abs() / ours.samples.std()
        lines.append(
            f"dynesty {dynesty.__version__}, {live} live points, {walks or 'default'} steps: "
            f"{seconds:.0f} s "
            f"({seconds / our_seconds:.1f}x), {found.ncall.sum():,} evaluations, log evidence "
            f"{found.logz[-1]:.2f} ± {found.logzerr[-1]:.2f}. Medians differ from ours by "
            f"{gaps.mean():.2f} deviations on average, at most {gaps.max():.2f} ({gaps.idxmax()})."
        )
    return "\n".join(lines)
