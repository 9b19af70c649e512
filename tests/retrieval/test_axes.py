import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import InputError
from retrieval.axes import Axis, Bins, resample, unmeasured_channels

MODEL = Axis(np.linspace(400, 800, 201), "nm")


@given(st.integers(10, 2000), st.floats(0, 50))
def test_a_straight_line_is_kept_exactly(channels, margin):
    source = Axis(np.geomspace(400 - margin, 800 + margin, channels), "nm")
    found = resample(3 * source.centres[None] - 7, source, MODEL)
    np.testing.assert_allclose(found[0], 3 * MODEL.centres - 7, rtol=1e-6)


def test_a_shifted_grid_is_not_smoothed():
    source = Axis(np.linspace(399, 801, 202))
    found = resample(np.sin(source.centres[None] / 10), source, MODEL)
    np.testing.assert_allclose(found[0], np.sin(MODEL.centres / 10), atol=1e-4)


def test_a_narrow_line_on_a_fine_grid_keeps_its_flux():
    source = Axis(np.linspace(0.39, 0.81, 20_000), "µm")
    line = np.exp(-(((1000 * source.centres - 600.6) / 0.1) ** 2))
    assert 2 * resample(line[None], source, MODEL).sum() == pytest.approx(
        0.1 * np.pi**0.5, rel=1e-3
    )


def test_rounded_and_surplus_channels_are_picked_unchanged():
    source = Axis(np.arange(300, 900, 2) + 1e-4)
    spectra = np.random.default_rng(0).normal(size=(2, 300))
    np.testing.assert_array_equal(resample(spectra, source, MODEL), spectra[:, 50:251])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (MODEL.centres + 1, []),
        (np.linspace(400, 800, 333), []),
        (np.delete(MODEL.centres, [5, 50, 51]), [410, 500, 502]),
        (np.delete(MODEL.centres, 5) + 0.1, [410]),
        (MODEL.centres[::2], MODEL.centres[1::2]),
    ],
)
def test_channels_that_were_not_measured_are_told_from_a_shifted_grid(source, expected):
    found = unmeasured_channels(Axis(source / 1000, "µm"), MODEL)
    np.testing.assert_array_equal(MODEL.centres[found], expected)


def test_gaps_that_both_axes_have_are_allowed():
    target = Axis(np.r_[240:340:0.5, 380:470:2.0])
    source = Axis(target.centres + 0.1)
    np.testing.assert_allclose(resample(source.centres[None], source, target)[0], target.centres)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Axis(np.linspace(410, 800, 300)), "5 channels are missing, the first at 400"),
        (Axis(np.r_[400:500, 600:801].astype(float)), "the first at 500 and the last at 598"),
        (Axis(MODEL.centres, "cm-1"), "in cm-1 but the model is in nm"),
        (Axis(MODEL.centres, "µm"), "do not cover"),
    ],
)
def test_nothing_is_extrapolated(source, message):
    with pytest.raises(InputError, match=message):
        resample(np.ones((1, len(source))), source, MODEL)


@given(st.integers(0, 10**6))
def test_overlaps_of_any_bins_match_the_dense_formula(seed):
    random = np.random.default_rng(seed)
    a, b = (Bins(low, low + random.exponential(0.1, 20)) for low in random.random((2, 20)))
    dense = np.minimum(a.high[:, None], b.high) - np.maximum(a.low[:, None], b.low)
    np.testing.assert_array_equal(a.overlaps(b).toarray(), dense.clip(0))


def test_bins_without_widths_meet_halfway_and_leave_gaps_open():
    bins = Bins.from_centres([21, 20, 22, 1, 2, 4])
    assert bins.low.tolist() == [0.5, 1.5, 3, 19.5, 20.5, 21.5]
    assert bins.high.tolist() == [1.5, 3, 5, 20.5, 21.5, 22.5]
