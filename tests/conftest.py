import os
import sys
import traceback
from pathlib import Path

import hypothesis
import jax
import pytest
from jax._src import compiler

from fdiv.compiling import quick_options
from retrieval.support.devices import allocate_on_demand

COMPILE_OPTIONS = compiler.get_compile_options
HIGHEST = jax.lax.Precision.HIGHEST
# Not optax, whose Muon only roughly orthogonalises a step, by design.
WATCHED = ("fdiv", "retrieval", "blackjax", "flax")

allocate_on_demand()  # The tests start several processes, which may share one GPU.
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def quick_compiler():
    """Most tests compile for longer than they run, so XLA is asked to optimise less.

    Only the functions that the source tunes, and other processes, are optimised at all.
    """
    quick = quick_options()

    def options(*arguments, env_options_overrides=None, **others):
        chosen = quick | (env_options_overrides or {"xla_backend_optimization_level": 0})
        return COMPILE_OPTIONS(*arguments, env_options_overrides=chosen, **others)

    flags = [f"--{name}={str(value).lower()}" for name, value in quick.items()]
    with pytest.MonkeyPatch.context() as patch:
        if quick:
            patch.setattr(compiler, "get_compile_options", options)
            patch.setenv("XLA_FLAGS", " ".join([os.environ.get("XLA_FLAGS", ""), *flags]))
        yield


@pytest.fixture
def full_compiler(monkeypatch):
    """For the code that users get, since an optimisation can itself be wrong."""
    monkeypatch.setattr(compiler, "get_compile_options", COMPILE_OPTIONS)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RETRIEVAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RETRIEVAL_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Other people's data, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data are not here")
    return folder


@pytest.fixture(scope="session", autouse=True)
def loose_products():
    """Where the source has traced a float32 product without asking for full precision."""
    places = set()

    def package_of(frame):
        return frame.f_globals.get("__name__", "").split(".")[0]

    def watched(bind):
        def watching(*operands, precision, **parameters):
            if precision != (HIGHEST, HIGHEST) and operands[0].dtype == "float32":
                frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
                caller = next(f for f in frames if package_of(f) != "jax")
                if package_of(caller) in WATCHED:
                    places.add(f"{caller.f_code.co_filename}:{caller.f_lineno}")
            return bind(*operands, precision=precision, **parameters)

        return watching

    with pytest.MonkeyPatch.context() as patch:
        for primitive in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):
            patch.setattr(primitive, "bind", watched(primitive.bind))
        yield places


@pytest.fixture(autouse=True)
def full_precision(loose_products, request):
    """A CPU always gives it, so only this shows what a GPU or a TPU would round."""
    users_network = request.node.get_closest_marker("users_network")
    # Flax's own layers would round to TF32 on a GPU, and miss these tests' tolerances.
    with jax.default_matmul_precision("highest" if users_network else None):
        yield
    found = sorted(loose_products)
    loose_products.clear()
    assert found == [] or users_network
