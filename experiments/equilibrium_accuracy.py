"""How far the table of equilibrium chemistry is from FastChem, at random points.

    PYTHONPATH=sources:. python experiments/equilibrium_accuracy.py [--count 1500]

tools/build_chemistry.py says how to install the sources. FastChem runs here with all of its
elements and species and its usual tolerances, which the table's builder does not use.
"""

import jax
import numpy as np
import pandas as pd
from scripts import run

from retrieval.transit.bins import ARIEL
from retrieval.transit.forward.atmosphere import HELIUM_TO_HYDROGEN
from retrieval.transit.forward.equilibrium import EquilibriumChemistry
from retrieval.transit.gases import molar_mass
from tools.chemistry.grid import ELEMENTS, NODES
from tools.chemistry.solver import GASES, Solver

ABSORBERS = GASES[:-1]
LEAST, TOLERANCE = 1e-9, 0.1
# Condensates that take much of an element that these gases need.
_MAIN_CONDENSATES = {
    "C(s)", "SiC(s)", "H2O(s,l)", "NH3(s,l)", "CH4(s,l)", "CO2(s,l)", "NH4SH(s)", "FeS(s,l)",
    "Mg2SiO4(s,l)", "MgSiO3(s,l)", "SiO(s)", "SiO2(s,l)", "Fe3O4(s)", "Fe2SiO4(s)", "MgCO3(s)",
    "NaAlSi3O8(s)", "KAlSi3O8(s)", "Na2S(s,l)", "NaCl(s,l)", "KCl(s,l)",
}  # fmt: skip
# A point is at a front if one of those appears or vanishes within this share of its temperature,
# or within this much of its C/O.
_FRONT_TEMPERATURE, _FRONT_C_TO_O = 0.03, 0.02


def random_points(count: int, seed: int) -> np.ndarray:
    """Uniform in log metallicity, C/O, log pressure and temperature, over the whole table."""
    low, high = np.transpose([nodes[[0, -1]] for nodes in NODES])
    return np.random.default_rng(seed).uniform(low, high, (count, 4))


def tabulated(points: np.ndarray) -> np.ndarray:
    """As :meth:`Solver.solve`, without H."""
    chemistry = EquilibriumChemistry(()).prepared(ABSORBERS, ARIEL)
    values = {"log_metallicity": points[:, 0], "c_to_o": points[:, 1]}
    found = jax.jit(jax.vmap(EquilibriumChemistry.mixing_ratios, (None, 0, 0, 0)))(
        chemistry, values, points[:, 3:], points[:, 2:3]
    )
    ratios = {gas: np.asarray(ratio[:, 0], float) for gas, ratio in found.items()}
    ratios["H2"] = (1 - sum(ratios.values())) / (1 + HELIUM_TO_HYDROGEN)
    ratios["He"] = HELIUM_TO_HYDROGEN * ratios["H2"]
    weight = sum(ratio * molar_mass(gas) for gas, ratio in ratios.items())
    return np.transpose([*(ratios[gas] for gas in ABSORBERS), weight])


def at_front(solver: Solver, point: np.ndarray) -> bool:
    steps = np.diag([0, _FRONT_C_TO_O, 0, _FRONT_TEMPERATURE * point[3]])[1::2]
    return any(
        (solver.condensed(*point - step) ^ solver.condensed(*point + step)) & _MAIN_CONDENSATES
        for step in steps
    )


def summary(errors: np.ndarray) -> dict[str, float]:
    errors = errors[~np.isnan(errors)]
    quantiles = np.quantile(errors, [0.5, 0.99, 1]) if len(errors) else [np.nan] * 3
    within = {"values": len(errors), "% within 0.1": 100 * np.mean(errors <= TOLERANCE)}
    return within | dict(zip(["median", "99%", "worst"], quantiles, strict=True))


def main(count: int = 1500, seed: int = 1) -> None:
    points, solver = random_points(count, seed), Solver()
    true = np.delete([solver.solve(*point) for point in points], GASES.index("H"), 1)
    found = tabulated(points)
    errors = np.abs(np.log10(found / np.where(true > LEAST, true, np.nan)))[:, :-1]
    # Fewer elements find the fronts several times faster.
    finder = Solver(ELEMENTS, tolerance=1e-3)
    clear = ~np.array([at_front(finder, point) for point in points])
    c_to_o = points[:, 1]
    groups = {
        "everywhere": errors,
        "off the fronts": errors[clear],
        "off them, C/O < 0.9 or > 1.02": errors[clear & ((c_to_o < 0.9) | (c_to_o > 1.02))],
    } | {f"{gas}, off them": errors[clear, i] for i, gas in enumerate(ABSORBERS)}
    print(f"FastChem failed at {np.isnan(true[:, 0]).sum()} points; {(~clear).sum()} are at fronts")
    print(pd.DataFrame({name: summary(one) for name, one in groups.items()}).T.round(3))
    misses = 100 * np.abs(found[:, -1] / true[:, -1] - 1)
    print("Molecular weight, % off (median, 99%, worst):", np.nanquantile(misses, [0.5, 0.99, 1]))
    worst = np.nan_to_num(errors) * clear[:, None]
    print("The worst off the fronts: log metallicity, C/O, log bar, K")
    for row in np.argsort(-worst.max(1))[:8]:
        print(points[row].round(3), ABSORBERS[worst[row].argmax()], worst[row].max().round(2))


if __name__ == "__main__":
    run(main, __doc__, count=30)
