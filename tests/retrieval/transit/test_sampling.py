import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import multivariate_normal
from scipy import stats

from retrieval.sampling import sampler
from retrieval.sampling.mixtures import Mixture
from retrieval.sampling.sampler import refine, sample
from retrieval.sampling.warps import Warp


@jax.jit
@jax.vmap
def two_narrow_peaks(cube):
    """Densities of weights 3 and 1 in five dimensions, so the evidence is 4. The sixth is free."""
    peaks = [
        jnp.log(weight) + jax.scipy.stats.norm.logpdf(cube[:5], centre, scale).sum()
        for weight, centre, scale in ((3.0, 0.3, 0.01), (1.0, 0.7, 0.015))
    ]
    return jnp.where(cube[0] < 0.9, jnp.logaddexp(*peaks), -jnp.inf)


def test_the_sampler_finds_the_weights_widths_and_evidence_of_two_peaks():
    found = sample(two_narrow_peaks, 6)
    first = found.cube[:, 0] < 0.5
    assert found.converged
    assert found.log_evidence == pytest.approx(np.log(4), abs=0.25)
    assert first.mean() == pytest.approx(0.75, abs=0.06)
    np.testing.assert_allclose(found.cube[first, :5].std(0), 0.01, rtol=0.06)
    assert stats.kstest(found.cube[:, 5], "uniform").statistic < 0.03


def test_an_upper_limit_on_every_axis_has_its_volume_as_evidence():
    limits = np.linspace(0.1, 0.6, 6)
    cliffs = jax.vmap(lambda cube: -1e3 * jnp.maximum(cube / limits - 1, 0).sum())
    found = sample(jax.jit(cliffs), 6)
    assert found.log_evidence == pytest.approx(np.log(limits).sum(), abs=0.05)
    assert stats.kstest(found.cube / limits, "uniform").statistic.max() < 0.04


@pytest.mark.parametrize("seed", range(3))
def test_a_tail_that_the_starting_points_lack_is_not_taken_for_a_cliff(seed):
    exact = stats.multivariate_normal(np.full(6, 0.5), 0.05**2 * (0.9 + 0.1 * np.eye(6)))
    points = exact.rvs(6000, random_state=0)
    density = jax.vmap(lambda x: multivariate_normal.logpdf(x, exact.mean, exact.cov))
    found = refine(jax.jit(density), points[(points > 0.45).all(1)], 1000, 1000, seed)
    np.testing.assert_allclose(np.quantile(found.cube, 0.025, axis=0), 0.402, atol=0.008)


@pytest.mark.parametrize("seed", range(4))
def test_a_warp_rises_and_is_undone_even_for_repeated_points(seed):
    random = np.random.default_rng(seed)
    points = random.standard_t(2, (random.integers(20, 300), 3))
    points[: len(points) // 2, 0], points[:, 1] = points[0, 0], 0.5
    warp, _ = Warp.fit(points)
    assert (np.diff(warp.knots, axis=0) > 0).all()
    warped, log_slopes = warp.forward(probes := random.normal(0, 3, (200, 3)))
    assert np.isfinite(log_slopes).all()
    np.testing.assert_allclose(warp.back(warped), probes, rtol=1e-3, atol=1e-3)


def test_a_mixtures_density_is_that_of_its_draws_before_and_after_steps():
    random = np.random.default_rng(0)
    skewed = np.column_stack([random.exponential(size=3000), random.uniform(-1, 1, 3000)])
    mixture = Mixture.fit(skewed, 3, 0)
    axis = np.arange(-8, 12, 0.02) + 0.01
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1).reshape(-1, 2)
    masses = np.exp(jax.jit(Mixture.log_density)(mixture, grid)) * 0.02**2 / (2 * np.pi)
    assert masses.sum() == pytest.approx(1, abs=0.02)
    points, step = mixture.draw(20_000, random), jax.jit(Mixture.step)
    for number, size in enumerate([0.3, 0.3, 0.3, np.inf, 0.3]):
        for corner in ([0.1, 5], [1, 0], [3, -0.9]):
            below = (np.asarray(points) < corner).all(1).mean()
            assert below == pytest.approx(masses[(grid < corner).all(1)].sum(), abs=0.012)
        points = step(mixture, jax.random.key(number), points, size)


def test_samples_that_still_drift_from_their_start_have_not_converged(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_ROUNDS", 1)
    monkeypatch.setattr(sampler, "_LAST_TEMPERING_ROUNDS", 0)
    start = np.random.default_rng(0).random((3000, 2))
    found = refine(lambda cube: 3 * np.log(cube[:, 0]), start, 200, 200)
    assert found.effective_size > 400
    assert not found.converged
