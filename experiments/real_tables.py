"""The real tables that the calibration experiments use, and a file of their finished trials."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import retrieval
from retrieval import Table
from retrieval.support.names import split_names

Row = dict[str, Any]

CORN = "Moisture,Oil,Protein,Starch"
TARGETS = {
    "cassava": "tbc",
    "corn_m5": CORN,
    "corn_mp5": CORN,
    "corn_mp6": CORN,
    "dough": "fat,sucrose,flour,water",
    "gasoline": "octane",
    "nirsoil": "Nt,Ciso,CEC",
    "tecator": "water,fat,protein",
    "xrf_rocks": "Mg,Si,K,Ca,Fe",
    "glass": "SiO2,Na2O,CaO,PbO",
    "raman_pufa": "pufa_emul,pufa_fat",
    "soil_mir": "C,pH,clay",
    "wheat": "protein",
}


@cache
def read(folder: Path, name: str) -> Table:
    """The rows that have a label."""
    targets = split_names(TARGETS[name])
    table = retrieval.read_table(folder / f"{name}.csv", targets=targets)
    return table.take(~np.isnan(table.labels(targets)).all(1))


def with_foreign_peak(spectra: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A Gaussian anywhere, a fifth of the range high and 2% of the axis wide at half height."""
    position = np.linspace(0, 1, spectra.shape[1]) - random.uniform(0.02, 0.98, (len(spectra), 1))
    return spectra + np.ptp(spectra, axis=1, keepdims=True) / 5 * 0.5 ** ((position / 0.01) ** 2)


def once(out: Path, key: Row, run: Callable[[], Row]) -> Row:
    """The key with its trial's results, from the file if it is there, and else added to it."""
    for row in map(json.loads, out.read_text().splitlines() if out.exists() else []):
        if key.items() <= row.items():
            return dict(row)
    line = json.dumps(key | run(), default=lambda value: value.tolist())
    with out.open("a") as file:
        print(line, file=file)
    return dict(json.loads(line))
