"""What can be known of a GPU and a TPU without one: every compiled entry point lowers for both."""

from functools import partial

import chex
import jax
import numpy as np
import pytest
from flax import nnx
from jax import export

import fdiv
from fdiv import fitting, fusion, placement
from fdiv.cuts import cut_and_pulls
from fdiv.divergence import _pooled
from retrieval import regressor, transit
from retrieval.regressors import admm, rbf
from retrieval.sampling import populations
from retrieval.sampling.mixtures import Mixture
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup

X, Y = np.random.default_rng(0).normal(size=(2, 24, 13)).astype(np.float32)


def lowered(function, *arguments):
    """The program for each platform, as text."""
    platforms = ("cuda", "tpu")
    return [export.export(function, platforms=[one])(*arguments).mlir_module() for one in platforms]


class Caught(Exception):
    """Carries a function and its arguments out of the code that was about to run it."""


def first_epoch(monkeypatch, fit):
    def catching(function, static):
        def catch(*arguments):
            fixed = arguments[: len(static)]
            raise Caught(jax.jit(partial(function, *fixed)), *arguments[len(static) :])

        return catch

    monkeypatch.setattr(placement, "tuned_jit", catching)
    with pytest.raises(Caught) as caught:
        fit()
    return caught.value.args


@pytest.mark.parametrize("shape", [(16, 9), (16_384, 9), (300, 40)])
def test_the_divergence_and_its_gradient_lower(shape):
    points = jax.ShapeDtypeStruct(shape, np.float32)
    for program in lowered(jax.jit(jax.value_and_grad(fdiv.divergence)), points, points):
        assert "stablehlo.exponential" in program
        assert "32768x32768" not in program


@pytest.mark.parametrize("model", [fdiv.CNNRegressor, fdiv.MLPRegressor])
def test_an_epoch_lowers(model, monkeypatch):
    function, *arguments = first_epoch(monkeypatch, lambda: model().fit(X, Y))
    assert all("stablehlo.while" in program for program in lowered(function, *arguments))


def test_many_networks_at_once_lower(monkeypatch):
    models, data = [fdiv.CNNRegressor(random_state=seed) for seed in range(3)], [(X, Y)] * 3
    function, *arguments = first_epoch(monkeypatch, lambda: fdiv.fit_many(models, data, data))
    assert all("tensor<3x" in program for program in lowered(function, *arguments))


def test_a_prediction_lowers():
    graph, state = nnx.split(fdiv.CNN(13, 2, key=jax.random.key(0)))
    programs = lowered(jax.jit(partial(fitting._apply, graph)), state, X)
    assert all("tensor<24x2xf32>" in program for program in programs)


def test_every_compiled_part_of_the_svm_lowers(monkeypatch):
    seen = set()

    def lowering(name, function, *arguments):
        if name not in seen:
            assert all(lowered(function, *arguments))
            seen.add(name)
        return function(*arguments)

    jitted = [(m, n, f) for m in (rbf, admm) for n, f in vars(m).items() if hasattr(f, "lower")]
    jitted = [(module, name, function) for module, name, function in jitted if callable(function)]
    for module, name, function in jitted:
        monkeypatch.setattr(module, name, partial(lowering, name, function))
    monkeypatch.setattr(rbf, "_BLOCK", 8)
    monkeypatch.setattr(rbf, "_FEWEST_KERNELS_FOR_A_GPU", 1)
    for on_gpu in (False, True):
        monkeypatch.setattr(rbf, "on_gpu", lambda on_gpu=on_gpu: on_gpu)
        regressor("svm", max_iter=1).fit(X, Y).predict(X)
    assert seen == {name for _, name, _ in jitted}


def test_the_forward_model_and_the_likelihood_lower(monkeypatch):
    monkeypatch.setattr("retrieval.transit.forward.model.on_cpu", lambda: False)
    monkeypatch.setattr("retrieval.transit.forward.extinction.on_cpu", lambda: False)
    bins = transit.ARIEL[10:20]
    observation = transit.Observation.from_arrays(bins.centres, bins.widths, 0.02, 1e-4)
    system = {"star_radius": 0.94, "planet_mass": 0.28, "planet_radius": 1.27}
    setup = Setup.build(bins, "H2O", components="equilibrium,spots")
    likelihood = Problem.build(observation, setup, **system).likelihood.summed()
    cubes = np.full((7, len(likelihood.free)), 0.5, "f4")
    monkeypatch.setattr("retrieval.transit.retrieving.likelihood._compiled", jax.jit)
    programs = lowered(jax.jit(lambda cubes: tuple(likelihood._block(cubes))), cubes)
    assert all("tensor<7x10xf32>" in text for text in programs)


def test_the_samplers_steps_lower():
    mixture, keys = Mixture.standard(13), jax.random.split(jax.random.key(0), len(X))

    def step(x, keys):
        old = populations._Particles(x, x[:, 0], x[:, 1])
        cube, *proposed = populations._propose(mixture, mixture, old, 0.5, keys, np.int32(0))
        new, _ = populations._decide(old, *proposed, -(cube**2).sum(1), 0.5, -np.inf)
        return populations._increase(new.log_ratio, 0.5)

    assert all("tensor<24xf32>" in program for program in lowered(jax.jit(step), X, keys))


@pytest.mark.parametrize("rows", [24, 1100])
def test_an_accelerators_way_to_the_cut_and_to_sums_gives_the_cpus_results(rows, monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, rows, 3)).astype(np.float32)

    def results():
        # The innermost function, since the outer ones would give the trace that they have kept.
        marks = np.arange(rows) % 7 > 0, np.ones(rows, bool), True
        cut = cut_and_pulls(_pooled(x, y, *marks), rows, jax.numpy.float32(0.7))
        return cut, fusion.fused_sums([X.reshape(6, 4, 13), Y.reshape(6, 4, 13)], axis=1)

    expected = jax.jit(lambda: results())()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    chex.assert_trees_all_close(jax.jit(lambda: results())(), expected, rtol=1e-3, atol=1e-4)
