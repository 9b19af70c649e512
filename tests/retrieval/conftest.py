import pytest

import retrieval
from retrieval.libs.synthetic import synthetic_rocks


@pytest.fixture(scope="session")
def rocks():
    return synthetic_rocks(100, replicates=2, channels=300, label_noise=0.1)


@pytest.fixture(scope="session")
def new_rocks():
    return synthetic_rocks(1000, channels=300, label_noise=0.1, seed=1)


@pytest.fixture(scope="session")
def pls(rocks):
    return retrieval.train(rocks, "SiO2,CaO", model="pls")
