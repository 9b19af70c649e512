"""A made-up aerosol, defined here alone, works wherever the product's own do."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from retrieval import InputError, transit
from retrieval.report.findings import findings_table
from retrieval.report.posterior import write_retrieval
from retrieval.report.transit_figures import corner_figure
from retrieval.transit import Aerosol, Parameter, Uniform


class Soot(Aerosol):
    """A band at 2.2 µm. Its parameter is named like a gas's, and is none."""

    def declare(self, domain):
        return [Parameter("log_soot", "log10 soots", "sootiness", Uniform(-12.0, -3.0), "low")]

    def optical_depth(self, values, limb):
        band = jnp.exp(-(((limb.wavelengths - 2.2) / 0.15) ** 2))
        return 10 ** values["log_soot"] * band * limb.column


BINS = transit.Bins.from_centres(np.geomspace(1.2, 3.2, 24))
SYSTEM = {"star_radius": 0.94, "planet_mass": 0.28, "planet_radius": 1.27}
PLANET = SYSTEM | {"temperature": 900, "log_H2O": -4, "log_soot": -5}
CLEAR = {"log_haze": -9, "haze_slope": -4, "log_cloud_pressure": 1}


def test_it_is_drawn_and_only_deepens_its_band():
    sooty = transit.simulate(200, bins=BINS, gases="H2O", components=[Soot()]).table()
    np.testing.assert_allclose(sooty.columns["log_soot"].agg(["min", "max"]), [-12, -3], atol=0.3)
    clean = transit.simulate(parameters=sooty.columns.drop(columns="log_soot"), bins=BINS).table()
    deeper = (sooty.spectra / clean.spectra - 1).max(0)
    assert BINS.centres[deeper.argmax()] == pytest.approx(2.2, abs=0.1)
    assert deeper[0] < 1e-6 < 1e-2 < deeper.max()


def test_it_is_retrieved_summarised_and_reported(tmp_path):
    rows = pd.DataFrame([PLANET])
    depths = transit.simulate(parameters=rows, bins=BINS, noise=50, components=[Soot()]).table()
    observation = transit.Observation.from_arrays(BINS.centres, BINS.widths, depths.spectra, 5e-5)
    found = transit.retrieve(
        observation, **SYSTEM, gases="H2O", priors=CLEAR, components=[Soot()], particles=200
    )
    soot = found.summary.set_index("parameter").loc["log_soot"]
    assert soot["constraint"] == "measured"
    assert soot["p50"] == pytest.approx(-5, abs=0.4)
    assert found.problem.gases == {"log_H2O": "H2O"}
    assert "log10 soots" in findings_table(found)["Unit"].tolist()
    assert "sootiness" in [panel.get_xlabel() for panel in corner_figure(found).axes]
    write_retrieval(found, tmp_path)
    assert "uniform, -12 to -3" in (tmp_path / "report.html").read_text()


class Smoke(Soot):
    pass


@pytest.mark.parametrize(
    ("components", "message"), [([Soot(), Smoke()], "the same name"), ([Soot], "is no Aerosol")]
)
def test_a_wrong_component_is_explained(components, message):
    with pytest.raises(InputError, match=message):
        transit.ForwardModel.build(BINS, [], components=components)
