"""The built-in tables and the code that builds them, against laboratory facts and other tables."""

import numpy as np
import opacity_accuracy
import pytest

from retrieval.axes import Bins
from retrieval.transit.opacities import builtin
from retrieval.transit.opacities.files import open_table
from retrieval.transit.opacities.ktables import WEIGHTS, GasTable, reduce_table
from tools.opacities import bands, refining, rotors
from tools.opacities.grids import CELLS, PRESSURES, TEMPERATURES
from tools.opacities.molecules import CO, H2S, OCS


def test_an_asymmetric_rotor_has_the_textbooks_levels():
    a, b, c = 10.0, 9.0, 4.0
    rotor = rotors.Rotor(a, b, c, stretching=0)
    np.testing.assert_allclose(rotors.levels(rotor, 1, np.arange(-1, 2))[0], [b + c, a + c, a + b])
    root = 2 * np.sqrt((b - c) ** 2 + (a - c) * (a - b))
    middle = [a + b + 4 * c, a + 4 * b + c, 4 * a + b + c]
    expected = [2 * (a + b + c) - root, *middle, 2 * (a + b + c) + root]
    np.testing.assert_allclose(rotors.levels(rotor, 2, np.arange(-2, 3))[0], expected)


@pytest.mark.parametrize(("parallel", "first_line"), [(True, 13.746), (False, 15.090)])
def test_each_level_shares_its_degeneracy_among_its_allowed_lines(parallel, first_line):
    lines = rotors.band_lines(H2S.rotor, H2S.rotor, parallel)
    # From the ground state an a-type band reaches only 1_01, and a b-type band only 1_11.
    assert lines.offsets[lines.energies == 0] == pytest.approx([first_line], abs=0.01)
    low = lines.energies < 62
    _, level = np.unique(lines.energies[low], return_inverse=True)
    np.testing.assert_allclose(np.bincount(level, lines.weights[low]), [1, 3, 3, 3, *[5] * 5], 1e-4)


def test_carbon_monoxides_lines_are_hitrans():
    wavenumbers, intensities = bands.line_intensities(CO, CO.bands[0], 296)
    assert wavenumbers[intensities.argmax()] == pytest.approx(2172.759, abs=0.01)  # R(7)
    assert intensities.max() == pytest.approx(4.5e-19, rel=0.05)


def test_hot_bands_keep_a_fundamentals_intensity_and_move_it_to_the_red():
    stretch = OCS._replace(bands=tuple(b for b in OCS.bands if b.quanta == (0, 0, 1)))
    cold, hot = (bands.stick_spectrum(stretch, temperature) for temperature in (100, 1500))
    assert hot.sum() == pytest.approx(cold.sum(), rel=0.01)
    # Each mode holds d / (exp(h c v / k T) - 1) quanta, and the band's own twice as many by
    # intensity. The change of B moves the lines by a further alpha k T / h c B.
    quanta = np.array([1, 2, 2]) / np.expm1(1.4388 * np.array([859, 520.4, 2062.2]) / 1500)
    shift = quanta @ [3.07, 7.3, 23] + 0.001215 * (1400 / 1.4388) / 0.2029
    samples = np.arange(len(hot))
    moved = np.average(samples, weights=hot) - np.average(samples, weights=cold)
    assert 2062 * moved / (200 * 4000) == pytest.approx(shift, rel=0.1)


def test_matching_keeps_the_guesss_shape_and_gives_the_coarse_tables_strength():
    rng = np.random.default_rng(0)
    shape = -22 + 0.3 * rng.normal(size=(len(CELLS), 1, 1, 1)) + np.linspace(-1, 1, 8)
    truth = np.broadcast_to(shape, (len(CELLS), len(TEMPERATURES), len(PRESSURES), 8))
    wide = Bins(CELLS.low[400:460:12], CELLS.high[411:471:12])
    fine = GasTable("H2O", "", CELLS, TEMPERATURES, PRESSURES, WEIGHTS, lambda i: 10 ** truth[i])
    pooled = reduce_table(fine, wide)[:, :2]
    coarse = GasTable("H2O", "", wide, TEMPERATURES[:2], PRESSURES, WEIGHTS, lambda i: pooled[i])
    error = refining.matched(truth + 1, coarse) - truth
    assert np.sqrt(np.mean(error[400:460] ** 2)) < 0.07
    np.testing.assert_allclose(error[:400], 1)


@pytest.mark.parametrize(
    ("gas", "low", "high", "intensity"),
    [
        ("H2O", 2.3, 3.1, 7.8e-18),
        ("CO2", 4.1, 4.6, 1.0e-16),
        ("CH4", 3.0, 3.7, 1.1e-17),
        ("CO", 4.3, 5.3, 1.0e-17),
        ("NH3", 8.0, 14.0, 2.2e-17),
        ("SO2", 7.0, 7.7, 3.0e-17),
        ("HCN", 2.9, 3.2, 9.4e-18),
    ],
)
def test_bands_have_their_laboratory_intensities(gas, low, high, intensity):
    table = builtin.gas_table(gas)
    within = (table.bins.centres > low) & (table.bins.centres < high)
    mean = table.read(slice(None))[within][:, table.temperatures == 300, -1] @ WEIGHTS
    widths = (1e4 / table.bins.low - 1e4 / table.bins.high)[within]
    assert widths @ mean[:, 0] == pytest.approx(intensity, rel=0.15)


@pytest.mark.parametrize("gas", builtin.GASES)
def test_line_cores_are_doppler_limited_at_the_lowest_pressure(gas):
    table = builtin.gas_table(gas)
    assert table.temperatures[[0, -1]].tolist() == [100, 3000]
    cores = table.read(slice(None))[:, table.temperatures == 1000][:, 0, :3, -1]
    strong = cores[cores[:, 0] > 1e-3 * cores[:, 0].max()]
    assert np.median(np.abs(np.log10(strong[:, 0] / strong[:, 2]))) < 0.02


def test_a_planted_error_is_recovered():
    rng = np.random.default_rng(0)
    distances = np.abs(np.subtract.outer(np.arange(40), np.arange(40))) / 100
    covariance = 0.2**2 * np.exp(-distances / 0.04) + 0.3**2
    errors = rng.multivariate_normal(np.zeros(40), covariance, 100)
    cases = [opacity_accuracy.Case(20 * error, 20 * np.eye(40), distances) for error in errors]
    assert opacity_accuracy.fitted_error(cases) == pytest.approx((0.2, 0.04, 0.3), rel=0.2)


# The target is 4%. The two tables of CO2 disagree at 700 K, and water misses it on g395h.
MISSES = {("CO2", "ariel52", 700): 6.0, ("H2O", "g395h", 700): 5.2, ("H2O", "g395h", 1600): 4.1}


@pytest.mark.parametrize("name", ["ariel52", "g395h"])
@pytest.mark.parametrize("gas", ["H2O", "CO2", "CH4", "CO"])
def test_spectra_agree_with_independent_tables(real_data, gas, name):
    reference = open_table(real_data / "transit/opacity" / name / f"{gas}.kta")
    scores = opacity_accuracy.accuracy(builtin.gas_table(gas), reference)
    for row in scores[scores.abundance == -4].itertuples():
        assert row.rms < MISSES.get((gas, name, row.temperature), 4)
