"""Build the table of equilibrium chemistry with FastChem.

pip install --no-deps --target sources pyfastchem==4.0.4 exogibbs==0.7.0
PYTHONPATH=sources python -m tools.build_chemistry
"""

from pathlib import Path

import numpy as np

from retrieval.transit.forward.atmosphere import HELIUM_TO_HYDROGEN
from retrieval.transit.forward.equilibrium import BALLAST, STEP
from retrieval.transit.gases import molar_mass
from tools.chemistry import grid
from tools.chemistry.solver import GASES

FILE = Path(__file__).parents[1] / "retrieval/transit/forward/data/chemistry/equilibrium.npz"
_MOST_SHIFT = 0.04  # dex


def with_ballast(table: np.ndarray) -> np.ndarray:
    """In place of the mean molecular weight, the ballast that gives it when H2 and He fill in."""
    filler = (molar_mass("H2") + HELIUM_TO_HYDROGEN * molar_mass("He")) / (1 + HELIUM_TO_HYDROGEN)
    listed = 10 ** table[..., :-1] @ np.array([molar_mass(gas) - filler for gas in GASES])
    ballast = (10 ** table[..., -1] - filler - listed) / (molar_mass(BALLAST) - filler)
    return np.concatenate([table[..., :-1], np.log10(ballast.clip(1e-6))[..., None]], -1)


def centred(table: np.ndarray) -> np.ndarray:
    """A chord errs to one side of a curve. Shifting the nodes by half that error halves it."""
    shift = np.zeros_like(table)
    for axis, x in enumerate(grid.COORDINATES):
        squares = np.pad(np.diff(x)[1:] * np.diff(x)[:-1], 1).reshape(-1, 1, 1, 1, 1)
        sag = grid.curvatures(np.moveaxis(table, axis, 0), x) * squares / 4
        shift -= np.moveaxis(sag, 0, axis) / 2
    # A condensation front is no curve, and the abundant gases must keep their sum.
    most = _MOST_SHIFT * (1 - 10**table)
    return table + shift.clip(-most, most)


def save(table: np.ndarray) -> None:
    values = np.round(np.moveaxis(centred(with_ballast(table)), -1, 0) / STEP)
    np.savez_compressed(
        FILE,
        gases=[*GASES, BALLAST],
        steps=np.diff(values, axis=1, prepend=0).astype(np.int16, order="C"),
        **{f"nodes_{i}": x for i, x in enumerate(grid.COORDINATES)},
    )


if __name__ == "__main__":
    save(grid.solved())
