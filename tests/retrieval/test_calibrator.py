import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.decomposition import PCA
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import retrieval
from retrieval import Calibrator

TARGETS = ["SiO2", "CaO"]


@parametrize_with_checks([Calibrator("pls", scheme="raw")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_dataframe_gives_the_model_of_train_whatever_its_order(rocks, pls, tmp_path):
    headers = [f"{centre} nm" for centre in rocks.axis.centres]
    frame = pd.DataFrame(rocks.spectra, rocks.columns.index, headers).iloc[:, ::-1]
    frame = pd.concat([rocks.columns, frame], axis=1)  # The labels must not become features.
    fitted = Calibrator("pls").fit(frame, rocks.columns[TARGETS])
    expected = pls.predict(rocks, 0.8)
    np.testing.assert_allclose(fitted.predict(frame), expected[TARGETS])
    low, high = fitted.predict_interval(frame, 0.8)
    np.testing.assert_allclose(low, expected[["SiO2_low", "CaO_low"]])
    np.testing.assert_allclose(high, expected[["SiO2_high", "CaO_high"]])
    fitted.model_.save(tmp_path / "m")
    pd.testing.assert_frame_equal(retrieval.load(tmp_path / "m").predict(rocks, 0.8), expected)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame.iloc[:, ::-1])


def test_groups_keep_the_intervals_honest():
    """Nearest neighbours would find each row's replicate, and claim to have no error."""
    random, groups = np.random.default_rng(0), np.tile(np.arange(60), 2)
    spectra, labels = random.normal(size=(560, 5)), random.normal(size=560)
    x = spectra[groups] + random.normal(0, 0.01, (120, 5))
    y = labels[groups] + random.normal(0, 0.01, 120)
    fitted = Calibrator("knn", "raw", settings={"n_neighbors": 1}).fit(x, y, groups)
    low, high = fitted.predict_interval(spectra[60:])
    assert ((low <= labels[60:]) & (labels[60:] <= high)).mean() == pytest.approx(0.9, abs=0.07)


def test_in_a_pipeline_under_cross_validation_with_groups(rocks):
    y, groups = rocks.labels(["SiO2"])[:, 0], rocks.columns["sample"].to_numpy()
    y[:3] = np.nan
    pipeline = make_pipeline(PCA(20), Calibrator("pls", scheme="raw"))
    scores = cross_val_score(pipeline, rocks.spectra, y, groups=groups, cv=GroupKFold(2))
    assert scores.min() > 0.5
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"params": {"groups": np.arange(200) // 4}, "return_estimator": True}
        found = cross_validate(pipeline, rocks.spectra, y, cv=GroupKFold(2), **options)
    assert "Replicates: 25 groups" in "".join(found["estimator"][0][-1].model_.notes)
