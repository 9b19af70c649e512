import jax
import numpy as np
import pytest

from retrieval.support.errors import InputError
from retrieval.transit import ARIEL, ForwardModel
from retrieval.transit.forward.components import Domain
from retrieval.transit.forward.equilibrium import EquilibriumChemistry
from retrieval.transit.gases import molar_mass

# Asplund et al. (2021), for each atom of hydrogen. With helium, there is a molecule for 1 / 0.585.
CARBON, NITROGEN, OXYGEN, SULPHUR, SODIUM = 10 ** (np.array([8.46, 7.83, 8.69, 7.12, 6.22]) - 12)
MOLECULES = 0.585
COUNT = 400


@jax.jit
def _ratios(chemistry, values, temperatures, log_pressures):
    each = jax.vmap(lambda v, t, p: chemistry.mixing_ratios(v, t[None], p[None]))
    return each(values, temperatures, log_pressures)


def ratios(temperature, log_pressure, log_metallicity=0.0, c_to_o=CARBON / OXYGEN, **free):
    chemistry = EquilibriumChemistry().prepared(tuple(name[4:] for name in free), ARIEL)
    values = {"log_metallicity": log_metallicity, "c_to_o": c_to_o, **free}
    given = jax.tree.map(lambda x: np.full(COUNT, x, "f4"), (values, temperature, log_pressure))
    return {gas: np.ravel(x).astype(float) for gas, x in _ratios(chemistry, *given).items()}


def drawn(*ranges):
    random = np.random.default_rng(0)
    return [random.uniform(low, high, COUNT) for low, high in ranges]


def assert_near(found, expected, dex):
    assert np.abs(np.log10(found / expected)).max() < dex


def weight(found):
    filler = (1 - sum(found.values())) * (2.016 + 0.17 * 4.0026) / 1.17
    return filler + sum(ratio * molar_mass(gas) for gas, ratio in found.items())


def test_methane_and_carbon_monoxide_obey_burrows_and_sharps_constant():
    t, log_p, metallicity, c_to_o = drawn((700, 1500), (-3, 1), (-1, 1), (0.2, 0.7))
    found = ratios(t, log_p, metallicity, c_to_o)
    calories = 1.106131e6 / t - 5.6895e4 + 62.565 * t - 5.81396e-4 * t**2 + 2.346515e-8 * t**3
    hydrogen = (1 - sum(found.values())) / 1.17
    quotient = found["CO"] * hydrogen**3 * (10**log_p / 1.013) ** 2 / found["CH4"] / found["H2O"]
    # The errors of three gases add to that of their fit.
    assert_near(quotient, np.exp(calories / 1.9872 / t), 0.15)


def test_warm_carbon_is_conserved():
    t, log_p, metallicity, c_to_o = drawn((1000, 1600), (-3, 1), (-1, 1), (0.1, 0.7))
    found = ratios(t, log_p, metallicity, c_to_o)
    carbon = c_to_o * OXYGEN * 10**metallicity / MOLECULES
    assert_near(found["CO"] + found["CH4"] + found["CO2"], carbon, 0.07)


def test_the_main_carriers_have_the_suns_abundances():
    assert_near(ratios(300, 0)["NH3"], NITROGEN / MOLECULES, 0.03)
    assert_near(ratios(1000, -1)["H2S"], SULPHUR / MOLECULES, 0.03)
    assert_near(ratios(1600, -2)["Na"], SODIUM / MOLECULES, 0.03)


def test_cold_water_has_murphy_and_koops_vapour_pressure():
    t, log_p = drawn((150, 200), (-1, 1))
    pascals = np.exp(9.550426 - 5723.265 / t + 3.53068 * np.log(t) - 0.00728332 * t)
    assert_near(ratios(t, log_p, 1.0)["H2O"], pascals / 1e5 / 10**log_p, 0.1)


def test_a_hot_gas_loses_its_water_when_carbon_exceeds_oxygen():
    poor, rich = (ratios(1900, -2, c_to_o=c_to_o) for c_to_o in (0.5, 1.2))
    assert rich["H2O"][0] < 1e-3 * poor["H2O"][0]
    assert rich["HCN"][0] > 1e3 * poor["HCN"][0]


@pytest.mark.parametrize("metallicity", [0, 1, 2])
def test_the_molecular_weight_counts_every_gas(metallicity):
    # At 3000 K and 1e-5 bar, all is atoms but for CO. The Sun's metals weigh 0.0187 of its H.
    metals = 10.0**metallicity
    atoms = (1.008 + 0.085 * 4.0026 + 0.0187 * metals) / (1.085 + (1.06e-3 - CARBON) * metals)
    assert weight(ratios(3000, -5, metallicity))[0] == pytest.approx(atoms, rel=0.02)


def test_there_is_always_room_for_hydrogen_and_helium():
    found = ratios(*drawn((20, 4000), (-14, 2), (2, 3), (0.1, 1.5)), log_SO2=-1)
    assert min(ratio.min() for ratio in found.values()) > 0
    assert sum(found.values()).max() < 1
    np.testing.assert_allclose(found["SO2"], 0.1, rtol=1e-6)


def test_the_edges_hold_beyond_the_table():
    np.testing.assert_allclose(ratios(5000, -13)["K"], ratios(3000, -10)["K"], rtol=1e-3)
    np.testing.assert_allclose(ratios(40, 3)["NH3"], ratios(100, 1)["NH3"], rtol=1e-3)


def test_gradients_match_differences():
    chemistry = EquilibriumChemistry().prepared(("CH4",), ARIEL)

    def methane(x):
        return chemistry.derived({"log_metallicity": x[0], "c_to_o": x[1]}, 1e3 * x[2])["log_CH4"]

    both = jax.jit(jax.vmap(jax.value_and_grad(methane)))
    values, slopes = both(np.array([0.5, 0.5, 1.0]) + 0.003 * np.vstack([np.eye(3), -np.eye(3)]))
    np.testing.assert_allclose(slopes.mean(0), (values[:3] - values[3:]) / 0.006, 0.02, 0.005)
    assert np.isfinite(both(np.tile([[-1, 0.1, 0.05], [3, 1.5, 3.0]], (3, 1)))[1]).all()


def test_which_gases_are_free():
    def names(gases, *free):
        chemistry = EquilibriumChemistry(*free).prepared(gases, ARIEL)
        declared = chemistry.declare(Domain(100, 3000, 1e-10, 10))[2:]
        return [one.gas for one in declared], [one.gas for one in chemistry.declare_derived()]

    assert names(("H2O", "CO")) == ([], ["H2O", "CO"])
    assert names(("H2O", "SO2", "TiO")) == (["SO2", "TiO"], ["H2O"])
    assert names(("H2O", "SO2", "Na"), ("NA",)) == (["Na"], ["H2O", "SO2"])
    with pytest.raises(InputError, match="No gas of this model is named 'CH4'"):
        names(("H2O",), ("CH4",))


def test_a_spectrum_is_near_that_of_its_derived_gases(model, planet):
    balanced = ForwardModel.build(gases=model.gases, components="equilibrium")
    planet |= {"temperature": 1300.0}
    derived = jax.jit(balanced.composition.derived)(planet)
    found, expected = balanced(planet), model(planet | derived)
    assert np.std(found - expected) < 0.03 * np.ptp(expected)


def test_against_fastchem():
    pytest.importorskip("pyfastchem")
    from equilibrium_accuracy import Solver, tabulated

    points = np.transpose(drawn((-1, 2), (0.1, 0.7), (-6, 1), (700, 2500)))[:20]
    solver = Solver()
    true = np.array([solver.solve(*point)[:12] for point in points])
    errors = np.abs(np.log10(tabulated(points)[:, :12] / true))[true > 1e-9]
    assert np.mean(errors < 0.1) > 0.95
