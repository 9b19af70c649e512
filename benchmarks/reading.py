"""Reading a large CSV, beside pandas: python -m benchmarks.reading.

Each reading has a fresh process. Its times leave out the imports, and its peak memory does not.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import command_line, peak_bytes, print_table

ROUNDS = 3


class Shape(NamedTuple):
    columns: int
    number_format: str = "%.6f"
    quoted: bool = False
    spectra_in_columns: bool = False


SHAPES = {
    "wide": Shape(6144),
    "wide, quoted": Shape(6144, quoted=True),
    "tall": Shape(52),
    "tall, quoted": Shape(52, quoted=True),
    "tall, 17 digits": Shape(52, "%.17g"),
    "spectra in columns": Shape(2000, spectra_in_columns=True),
}


def write(path: Path, shape: Shape, size: float) -> None:
    """Random rows, of which a thousand are distinct, until the file has this many bytes."""
    values = np.random.default_rng(0).random((1000, shape.columns))
    rows = [",".join(shape.number_format % value for value in row) for row in values.tolist()]
    with path.open("w", encoding="utf-8") as file:
        if shape.spectra_in_columns:
            print("wavelength", *(f"rock {n}" for n in range(shape.columns)), sep=",", file=file)
        else:
            print("sample", "fat", *range(400, 400 + shape.columns), sep=",", file=file)
        for n in range(round(size / len(rows[0]))):
            if shape.spectra_in_columns:
                lead = str(400 + n)
            elif shape.quoted:
                lead = f'"Rock {n}, ""grey""",{n % 97 / 4}'
            else:
                lead = f"rock-{n},{n % 97 / 4}"
            file.write(f"{lead},{rows[n % len(rows)]}\n")


def _read(path: Path, ours: bool) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    read = pd.read_csv
    if ours:
        from retrieval import read_table as read
    wall, cpu = time.perf_counter(), time.process_time()
    read(path)
    return time.perf_counter() - wall, time.process_time() - cpu, peak_bytes() / 1e6


def _row(name: str, path: Path, size: float) -> str:
    write(path, SHAPES[name], size)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rounds = list(pool.map(_read, [path] * 2 * ROUNDS, [True, False] * ROUNDS))
    ours, peer = np.median(rounds[::2], axis=0), np.median(rounds[1::2], axis=0)
    cells = (f"{a:.4g} | {b:.4g} | {a / b:.2f}" for a, b in zip(ours, peer, strict=True))
    return " | ".join([name, *cells])


def main(megabytes: float, wanted: list[str]) -> None:
    heads = [f"Ours, {unit} | pandas, {unit} | Ratio" for unit in ("s", "CPU s", "peak MB")]
    with tempfile.TemporaryDirectory() as folder:
        path, size = Path(folder, "table.csv"), 1e6 * megabytes
        rows = (_row(name, path, size) for name in wanted or SHAPES)
        print_table(" | ".join(["Table", *heads]), rows)


if __name__ == "__main__":
    arguments = command_line(__doc__, "20 MB in place of 500").parse_args()
    main(
        20 if arguments.quick else 500, [n for n in SHAPES if any(p in n for p in arguments.names)]
    )
