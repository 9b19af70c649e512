"""A planet with a cloud band, and one whose limbs differ."""

import json

import numpy as np
import pandas as pd
import pytest

from retrieval import transit
from retrieval.report.posterior import write_retrieval
from retrieval.transit import Remark
from retrieval.transit.forward.choices import EFFECTS

BINS = transit.Bins.from_centres(np.geomspace(2.2, 11, 40))
SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
TRUTH = SYSTEM | {"temperature": 900, "planet_radius": 1.25, "log_H2O": -4.5}
CLEAR = {"log_haze": -9, "haze_slope": -4, "log_cloud_pressure": 1, "temperature_gradient": 0}
OPTIONS = {"gases": "H2O", "priors": CLEAR, "particles": 200}


def test_a_poor_fit_names_what_it_lacks_and_the_comparison_prefers_that(tmp_path, monkeypatch):
    band = {"log_band": -22.5, "band_centre": 9.0, "band_width": 0.08}
    depths = transit.ForwardModel.build(BINS, ["H2O"], components="cloud-band")(TRUTH | band)
    noisy = np.random.default_rng(0).normal(depths, 5e-5)
    observation = transit.Observation.from_arrays(BINS.centres, BINS.widths, noisy, 5e-5)
    # Each effect takes a compilation, so one rival stands for the rest.
    for name in EFFECTS.keys() - {"cloud-band", "h-minus"}:
        monkeypatch.delitem(EFFECTS, name)
    plain = transit.retrieve(observation, planet="wasp39b", **OPTIONS)
    assert plain.notes[0].startswith("Taken for WASP-39 b: star radius 0.939 Suns")
    assert not plain.trusted
    assert plain.advice == Remark.TRY_EXTENSION(name="cloud-band")

    comparison = transit.compare_models(plain, "cloud-band,h-minus")
    factors = comparison.table.set_index("model")["log_bayes_factor"]
    assert comparison.preferred == "cloud-band"
    # H- does not absorb at these wavelengths, so its evidence is exactly the plain model's.
    assert factors["h-minus"] == pytest.approx(0, abs=0.3)
    best = comparison.posteriors["cloud-band"]
    assert best.trusted
    assert best.median("band_centre") == pytest.approx(9, abs=0.15)
    water = comparison.summary.set_index("parameter").loc["log_H2O"]
    assert water["constraint"] == "measured"
    assert water["p50"] == pytest.approx(best.median("log_H2O"), abs=0.03)
    write_retrieval(comparison, tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["model"] == "cloud-band"
    assert pd.read_csv(tmp_path / "model_summaries.csv")["model"].nunique() == 4


def test_each_limbs_own_spectrum_gives_their_difference():
    limbs = transit.ForwardModel.build(BINS, ["H2O"])(TRUTH | {"temperature": [800, 1000]})
    halves = np.random.default_rng(1).normal(limbs / 2, 4e-5)
    points = pd.DataFrame({"wavelength": BINS.centres, "width": BINS.widths, "error": 4e-5})
    radii = {name: SYSTEM[name] for name in ("star_radius", "planet_radius")}
    both = transit.read_limbs(*(points.assign(depth=half) for half in halves), **radii)
    priors = CLEAR | {"evening_clearing": 0}
    found = transit.retrieve(both, **SYSTEM, **OPTIONS | {"priors": priors})
    assert found.trusted
    assert found.median("evening_warming") == pytest.approx(200, abs=25)
    assert found.median("planet_radius") == pytest.approx(1.25, abs=0.01)
