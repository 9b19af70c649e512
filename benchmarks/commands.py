"""Each command that needs no network, on small, usual and ten-times inputs.

A process runs it twice. The second run is the warm one, and the rest of the process's life, with
its imports, its compilation and its exit, is the cold one.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import peak_bytes

HEADS = "Command | Input | Cold, s | Warm, s | Peak, MB"
_SYSTEM = "--star-radius 0.9 --planet-mass 0.45 --planet-radius 1.15"
_OXIDES = "--targets SiO2,Al2O3,FeOT,CaO"
_GASES = "--targets temperature,log_H2O,log_CO2,log_CH4"
_ROCKS = "rocks_50x300", "rocks_400x2000", "rocks_4000x2000"
_NEW = "others_10x2000", "others_60x2000", "others_600x2000"
_SPECTRA = "spectrum_40", "spectrum_400", "spectrum_4000"
# Each command's line and its inputs, which benchmarks.inputs makes from their names.
_COMMANDS = {
    "--help": ("--help", [""]),
    "demo": ("demo --out out", [""]),
    "simulate": ("simulate --n {} --out out/t.csv", ["100", "30000", "300000"]),
    "simulate extensions": (
        "simulate --n {} --chemistry equilibrium --profile guillot --with spots --out out/t.csv",
        ["100", "30000", "300000"],
    ),
    "train": (f"train {{}}.csv {_OXIDES} --out out/m", _ROCKS),
    "train cnn": (f"train {{}}.csv {_OXIDES} --model cnn --out out/m", _ROCKS),
    "train planets": (f"train {{}}.csv {_GASES} --out out/m", ["planets_3000", "planets_30000"]),
    **{
        f"predict {model}": (
            f"predict {model}.model {{}}.csv --out out/p.csv",
            ["rocks_5x2000", *_ROCKS[1:]][: 3 if model in ("auto", "cnn") else 1],
        )
        for model in ("auto", "cnn", "pls", "mlp", "xgb", "stack")
    },
    "validate": ("validate auto.model {}.csv --out out", _NEW),
    "transfer": ("transfer auto.model {}.csv --out out/m", _NEW),
    "compare": (
        f"compare {{}}.csv {_GASES} --schemes NL --folds 1 --out out",
        ["planets_300", "planets_3000", "planets_30000"],
    ),
    "study": (f"study {{}}.csv {_OXIDES} --quick --runs 2 --epochs 3 --out out", _ROCKS),
    "libs gather": ("libs gather {}/* --out out/t.parquet", ["ccs_2", "ccs_20", "ccs_200"]),
    "show": ("show {}.csv --out out/s.csv", _SPECTRA),
    "retrieve": (f"retrieve {{}}.csv {_SYSTEM} --out out", _SPECTRA),
    "survey": (
        "survey {}.csv --model survey.model --out out",
        ["survey_3", "survey_20", "survey_200"],
    ),
}


def rows(is_wanted: Callable[[str], bool]) -> Iterator[str]:
    from benchmarks.inputs import prepared

    folder = Path(os.environ["RETRIEVAL_CACHE"])
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    for name, (line, inputs) in _COMMANDS.items():
        for given in (one for one in inputs if is_wanted(f"command {name}, {one};")):
            arguments = [part for word in line.format(given).split() for part in prepared(word)]
            command, start = [sys.executable, "-m", __name__, *arguments], time.perf_counter()
            output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
            seconds = time.perf_counter() - start
            warm, peak = map(float, output.split()[-2:])
            size = given.rpartition("_")[2].replace("x", " x ")
            yield f"{name} | {size} | {seconds - warm:.3g} | {warm:.3g} | {peak / 1e6:.0f}"


def _run_twice() -> None:
    from retrieval.cli import program

    def run() -> float:
        shutil.rmtree("out", ignore_errors=True)
        start = time.perf_counter()
        try:
            program()
        except SystemExit as stop:
            if stop.code:
                raise
        return time.perf_counter() - start

    run()
    peak = peak_bytes()
    print(run(), peak)


if __name__ == "__main__":
    _run_twice()
