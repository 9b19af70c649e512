import pytest

from benchmarks.line_forests import write_forests
from retrieval.transit import ForwardModel


@pytest.fixture(scope="session")
def model():
    return ForwardModel.build(gases=["H2O", "CO2", "Na"])


@pytest.fixture
def planet():
    return {"temperature": 1130.0, "planet_radius": 1.27, "planet_mass": 0.28, "star_radius": 0.94}


@pytest.fixture(scope="session")
def forests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forests")
    write_forests(folder, resolution=5000, span=(0.45, 8))
    return folder
