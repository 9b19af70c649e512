"""Synthetic files for the commands, each made from its name. Nothing was tuned on them."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import retrieval
from retrieval import transit
from retrieval.instruments import CHEMCAM
from retrieval.libs.synthetic import OXIDES, synthetic_rocks
from retrieval.transit.surveys import read_catalogue

_SEED = 12
_PLANET = {"star_radius": 0.9, "planet_mass": 0.45, "planet_radius": 1.12, "temperature": 1100}
_GASES = "H2O,CO2,CH4"


def prepared(word: str) -> list[str]:
    """The arguments that a command's word stands for, once any input that it names exists."""
    path = Path(os.environ["RETRIEVAL_CACHE"], word.removesuffix("/*"))
    kind, _, size = path.stem.partition("_")
    if path.suffix == ".model" and not path.exists():
        _train(path)
    elif kind in _WRITERS and size and not path.exists():
        _WRITERS[kind](path, *map(int, size.split("x")))
    return sorted(map(str, path.iterdir())) if word.endswith("/*") else [word]


def _rocks(path: Path, rows: int, channels: int) -> None:
    retrieval.write_table(synthetic_rocks(rows, channels=channels, seed=_SEED), path)


def _others(path: Path, rows: int, channels: int) -> None:
    """Rocks that no model was trained on, from a dimmer instrument."""
    rocks = synthetic_rocks(rows, channels=channels, seed=_SEED + 1)
    retrieval.write_table(replace(rocks, spectra=0.8 * rocks.spectra), path)


def _planets(path: Path, rows: int) -> None:
    transit.simulate(rows, noise=10, seed=_SEED).write(path)


def _survey(path: Path, rows: int) -> None:
    transit.simulate(rows, gases=_GASES, snr=8, errors=True, seed=_SEED).write(path)


def _spectrum(path: Path, points: int) -> None:
    bins = transit.Bins.from_centres(np.geomspace(0.7, 5.2, points))
    truth = {"log_H2O": -3.5, "log_CO2": -5.5, "log_CH4": -6, "log_cloud_pressure": -2}
    depth, error = transit.ForwardModel.build(bins)(_PLANET | truth), 6e-6 * points**0.5
    depth += np.random.default_rng(_SEED).normal(0, error, points)
    columns = {"wavelength": bins.centres, "width": bins.widths, "depth": depth, "error": error}
    pd.DataFrame(columns).to_csv(path, index=False)


def _ccs(folder: Path, files: int) -> None:
    shots = np.random.default_rng(_SEED).uniform(1e9, 1e12, (6144, 32)).round()
    names = [*(f"shot{n}" for n in range(1, 31)), "median", "mean"]
    text = pd.DataFrame(shots, CHEMCAM.axis(6144).centres, names).to_csv(index_label="# wave")
    folder.mkdir()
    for number in range(files):
        (folder / f"{number}_ccs.csv").write_text(text)


def _train(path: Path) -> None:
    if path.stem == "survey":
        source = path.with_name(*prepared("survey_200.csv"))
        catalogue = read_catalogue(source).take(slice(60))
        model = transit.survey(catalogue, gases=_GASES, simulations=2**18, epochs=8, checks=0).model
    else:
        rocks = path.with_name(*prepared("rocks_400x2000.csv"))
        # Neither changes what a prediction costs by much, and both shorten the set-up.
        brief = {"cnn": {"epochs": 2}, "mlp": {"epochs": 2}, "xgb": {"max_bin": 8}}.get(path.stem)
        scheme = None if path.stem == "auto" else "N"
        model = retrieval.train(rocks, OXIDES[:2], model=path.stem, scheme=scheme, settings=brief)
    model.save(path)


_WRITERS = {
    "rocks": _rocks,
    "others": _others,
    "planets": _planets,
    "survey": _survey,
    "spectrum": _spectrum,
    "ccs": _ccs,
}
