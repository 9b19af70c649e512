import jax
import numpy as np
import pytest
from flax import nnx

from fdiv.density import AutoregressiveMixture


def test_the_density_is_normalised_and_its_draws_follow_it():
    density = AutoregressiveMixture(3, 2, key=jax.random.key(0), width=8, depth=1, hidden=8)
    density.last[...] *= 4  # far from the standard normal, with a dependent second coordinate
    context, steps = np.array([1.0, -2, 0.5], np.float32), np.linspace(-14, 14, 401)
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2).astype(np.float32)
    evaluate = nnx.jit(lambda d, z: d.log_density(z, d.embed(np.tile(context, (len(z), 1)))))
    masses = np.exp(evaluate(density, grid)) * (steps[1] - steps[0]) ** 2
    assert masses.sum() == pytest.approx(1, abs=0.003)
    draw = nnx.jit(lambda d: d.sample(jax.random.key(1), d.embed(context[None]), 20_000))
    points, reported = draw(density)
    np.testing.assert_allclose(reported, evaluate(density, points), atol=1e-4)
    np.testing.assert_allclose(points.mean(0), masses @ grid, atol=0.04)
    np.testing.assert_allclose(np.cov(points.T), np.cov(grid.T, aweights=masses), atol=0.1)
