"""Fill a grid with FastChem's results, in minutes where its plain use would take hours.

Each temperature has a solver with only the species that matter near it. Every other node is solved
first, and a node between them only where its neighbours do not predict it.
"""

import numpy as np

from tools.chemistry.solver import GASES, Solver

LOG_METALLICITIES = np.array([-1, -0.4, 0.2, 0.8, 1.3, 1.8, 2.25, 2.65, 3])
# Carbon uses up the oxygen that silicates leave at 0.78, that SiO leaves at 0.93, and all at 1.
C_TO_O = np.array([
    0.1, 0.15, 0.22, 0.32, 0.43, 0.54, 0.62, 0.68, 0.72, 0.75, 0.77, 0.785, 0.81, 0.85, 0.88,
    0.905, 0.92, 0.93, 0.94, 0.955, 0.965, 0.98, 0.995, 1.005, 1.02, 1.05, 1.1, 1.22, 1.5,
])  # fmt: skip
LOG_PRESSURES = np.linspace(-10, 1, 23)
TEMPERATURES = np.append(np.geomspace(100, 300, 13)[:-1], np.geomspace(300, 3000, 65))
NODES = LOG_METALLICITIES, C_TO_O, LOG_PRESSURES, TEMPERATURES
# In these coordinates, the law of mass action makes logarithms of abundances nearly linear.
COORDINATES = LOG_METALLICITIES, np.log(C_TO_O), LOG_PRESSURES, -1 / TEMPERATURES
FLOOR = -20.0

ELEMENTS = {"H", "He", "C", "N", "O", "Ne", "Na", "K", "S", "Si", "Mg", "Fe", "Al", "Ca", "Cl"}
_COLDEST_IONS = 700
_PILOTS, _TOLERANCE = 30, 1e-3
_MOST_DISAGREEMENT = 0.04  # dex


class _Solvers:
    def __init__(self) -> None:
        self._whole = Solver(ELEMENTS | {"e-"})
        random, leading = np.random.default_rng(0), []
        for temperature in TEMPERATURES:
            # The edges of the grid have the unusual species.
            shares = random.beta(0.6, 0.6, (_PILOTS, 3))
            points = np.transpose([np.quantile(NODES[i], shares[:, i]) for i in range(3)])
            leading.append(set().union(*(self._whole.leading(*p, temperature) for p in points)))
        self._quick = [
            Solver(
                ELEMENTS | ({"e-"} if temperature > _COLDEST_IONS else set()),
                set().union(*leading[max(i - 2, 0) : i + 3]),
                _TOLERANCE,
            )
            for i, temperature in enumerate(TEMPERATURES)
        ]

    def fill(self, table: np.ndarray, where: np.ndarray) -> None:
        """Solve at these (n, 4) indices. A node at which FastChem fails keeps its estimate."""
        failures = 0
        for index in where[np.argsort(where[:, 3], kind="stable")]:
            point = [nodes[i] for nodes, i in zip(NODES, index, strict=True)]
            for solver in self._quick[index[3]], self._whole:
                if np.isfinite(found := solver.solve(*point)).all():
                    table[*index] = np.log10(np.maximum(found, 10**FLOOR))
                    break
            else:
                failures += 1
        print(f"Solved {len(where)} nodes, of which {failures} failed.", flush=True)


def curvatures(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Half the second derivative along the first axis, and 0 at both ends."""
    x = x.reshape(-1, *[1] * (values.ndim - 1))
    inner = np.diff(np.diff(values, axis=0) / np.diff(x, axis=0), axis=0) / (x[2:] - x[:-2])
    return np.pad(inner, [(1, 1), *[(0, 0)] * (values.ndim - 1)])


def _between(values: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the even nodes along the first axis: estimates at the odd ones, and which to doubt."""
    before, after = (gap.reshape(-1, 1, 1, 1, 1) for gap in (np.diff(x)[::2], np.diff(x)[1::2]))
    line = (after * values[:-1] + before * values[1:]) / (before + after)
    bends = curvatures(values, x[::2])
    left, right = -before * after * bends[:-1], -before * after * bends[1:]
    larger = np.maximum(values[:-1], values[1:])
    # An abundant gas must be more exact, since it sets the molecular weight.
    disagreement = np.abs(left - right) * (larger > -9.3) * (1 + 5 * 10 ** np.minimum(larger, 0))
    estimate = np.maximum(line + np.clip((left + right) / 2, -0.2, 0.2), FLOOR)
    return estimate, (disagreement > _MOST_DISAGREEMENT).any(-1)


def solved() -> np.ndarray:
    """log10 of :meth:`Solver.solve`, at (metallicities, C/O, pressures, temperatures)."""
    solvers, shape = _Solvers(), tuple(map(len, NODES))
    table = np.full((*shape, len(GASES) + 1), np.nan)
    indices = np.stack(np.indices(shape), -1)
    known = [slice(None, None, 2)] * 4
    solvers.fill(table, indices[*known].reshape(-1, 4))
    for axis, x in enumerate(COORDINATES):
        known[axis] = slice(None)
        values, places = (np.moveaxis(array[*known], axis, 0) for array in (table, indices))
        values[1::2], doubtful = _between(values[::2], x)
        solvers.fill(table, places[1::2][doubtful | np.isnan(values[1::2]).any(-1)])
    return table
