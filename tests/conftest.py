from pathlib import Path

import hypothesis
import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def real_tables():
    folder = Path(__file__).parents[2] / "shared" / "data" / "tables"
    if not folder.is_dir():
        pytest.skip("the real tables are not here")
    return folder
