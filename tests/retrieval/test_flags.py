import numpy as np
import pandas as pd
import pytest

import retrieval
from retrieval import Table
from retrieval.calibration.scores import REASON
from tests.retrieval.mixtures import (
    BANDS,
    WAVES,
    covered,
    mixtures,
    spectra_of,
    train,
    with_columns,
)

NEW = mixtures(500, seed=1)


@pytest.fixture(scope="module")
def model():
    return train(mixtures())


def test_ordinary_unknowns_pass(model):
    result = model.predict(NEW)
    assert result["unfamiliar"].mean() <= 0.05
    assert (result[REASON] != "none").tolist() == result["unfamiliar"].tolist()
    assert model.warnings() == []
    assert model.detection_limits == {}


@pytest.mark.parametrize("name", ["pls", "knn"])
def test_unknowns_beyond_the_standards_are_flagged_even_if_the_model_levels_off(name, tmp_path):
    train(mixtures(), model=name).save(tmp_path / "model")
    model, table = retrieval.load(tmp_path / "model"), mixtures(20, 28, 60, seed=1)
    excess = model.predict(table)[REASON].str.extract(r"beyond the standards: (\S+) above")[0]
    np.testing.assert_allclose(excess.astype(float), table.columns["fat"] - 25, atol=1.2)


def test_unknowns_just_beyond_the_standards_are_flagged_or_covered():
    model, table = train(mixtures(), model="knn"), mixtures(200, 25, 28, seed=1)
    result = model.predict(table)
    assert (result["unfamiliar"] | covered(result, table.columns["fat"])).mean() > 0.95


@pytest.mark.parametrize(
    ("spectra", "reason"),
    [
        (1.5 * NEW.spectra, "brightness"),
        (NEW.spectra + 0.1 * (WAVES == 1000), "shape"),
        (NEW.spectra - 0.7 * BANDS[1], "leverage"),
    ],
)
def test_a_flag_says_why(model, spectra, reason):
    assert model.predict(spectra)[REASON].str.contains(reason).mean() > 0.95


def test_a_missing_channel_is_flagged_where_it_matters(model):
    for lacking, flagged in ((930, 1), (1010, 0)):
        kept = lacking != WAVES
        result = model.predict(Table.from_arrays(NEW.spectra[:, kept], WAVES[kept]))
        assert result[REASON].str.contains("missing channels").mean() == flagged
        assert covered(result, NEW.columns["fat"]).mean() > 0.85


def test_a_negative_value_is_no_confident_zero():
    standards, truth = mixtures(low=0, high=20), np.linspace(-3, -0.7, 20)
    result = train(standards).predict(spectra_of(truth, 1))
    assert covered(result, truth).mean() > 0.85
    assert result["unfamiliar"][truth < -1].all()
    np.testing.assert_allclose(result["fat"][truth < -1], truth[truth < -1], atol=0.6)
    oxide = train(with_columns(standards, CaO=standards.columns["fat"]), "CaO")
    result = oxide.predict(spectra_of(truth[:10], 1))
    assert result["CaO"].eq(0).all()
    assert result["unfamiliar"].all()


def test_a_model_of_noise_says_so_first():
    noise = np.random.default_rng(0).normal(size=(60, 15))
    model = train(Table.from_arrays(noise, WAVES, mixtures().columns))
    assert model.uninformative == ["fat"]
    assert model.notes[0].startswith("No better than the mean")


def traces(count, seed, blanks):
    """Amounts over two decades, measured with an error of 10%, of which some are blanks."""
    random = np.random.default_rng([seed, 3])
    fat = random.lognormal(1, 1, count).clip(0, 40) * (random.random(count) > blanks)
    spectra = spectra_of(fat * random.normal(1, 0.1, count), seed)
    return Table.from_arrays(spectra, WAVES, {"fat": fat})


@pytest.mark.parametrize("blanks", [0, 0.7])
def test_intervals_hold_at_the_top_of_a_skewed_range(blanks):
    table = traces(3000, 99, blanks)
    fat = table.columns["fat"].to_numpy()
    models = [train(traces(100, seed, blanks)) for seed in range(6)]
    inside = np.mean([covered(model.predict(table), fat) for model in models], axis=0)
    assert 0.87 < inside.mean() < 0.96
    assert inside[fat > np.quantile(fat, 0.9)].mean() > 0.84
    assert sum(len(model.suspects) for model in models) <= 3


def test_the_limit_of_detection_tells_an_amount_from_a_blank():
    model = train(traces(200, 0, 0.5))
    limit = model.detection_limits["fat"]
    blanks, at_limit = (model.predict(spectra_of(np.full(2000, x), 1)) for x in (0, limit))
    assert limit == pytest.approx(3.3 * np.sqrt(2 * (blanks["fat"] ** 2).mean()), rel=0.25)
    assert (at_limit["fat"] > blanks["fat"].quantile(0.95)).mean() > 0.9
    assert blanks["fat_below_lod"].mean() > 0.98
    pd.testing.assert_series_equal(
        at_limit["fat_below_lod"], at_limit["fat"] < limit, check_names=False
    )
