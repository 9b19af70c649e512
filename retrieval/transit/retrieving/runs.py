"""A retrieval's options and data as two files, from which it can be repeated."""

import tomllib
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, check_readable
from retrieval.tables.formats import read_sheet
from retrieval.transit.forward.choices import component_from
from retrieval.transit.observations import Observation
from retrieval.transit.observations.limbs import LimbSpectra
from retrieval.transit.retrieving.comparing import PLAIN, ModelComparison, compare_models
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.solving import retrieve

RUN_FILE, DATA_FILE = "run.toml", "fitted_points.csv"
_HEADING = "# To repeat this run: retrieval rerun run.toml --out DIR\n"
_LARGEST_BYTES = 2**22
_COLUMNS = "wavelength_um", "width_um", "depth", "error"


def run_text(found: Posterior | ModelComparison) -> str:
    """The contents of ``run.toml``."""
    plain = found if isinstance(found, Posterior) else found.posteriors[PLAIN]
    run: dict[str, Any] = {"version": version("spectral-retrieval"), "data": DATA_FILE}
    run["limbs"] = isinstance(plain.problem.observation, LimbSpectra)
    if isinstance(found, ModelComparison):
        run["compare"] = [name for name in found.posteriors if name != PLAIN and "+" not in name]
    run["retrieve"] = {name: one for name, one in plain.options.items() if one is not None}
    return _HEADING + tomli_w.dumps(run)


def run_data(posterior: Posterior) -> pd.DataFrame:
    """The contents of ``fitted_points.csv``. The instruments keep their order, for offsets."""
    points = posterior.problem.observation
    frame = points.frame().assign(instrument=np.array(points.instruments)[points.instrument])
    return frame.iloc[np.argsort(points.instrument, kind="stable")]


def rerun(path: PathLike, progress: bool = True) -> Posterior | ModelComparison:
    """Repeat the retrieval, or the comparison, that wrote this folder or ``run.toml``."""
    path = Path(path, RUN_FILE) if Path(path).is_dir() else Path(path)
    check_readable(path, _LARGEST_BYTES)
    try:
        run = tomllib.loads(path.read_text("utf-8-sig"))
        options = dict(run["retrieve"])
        options["components"] = list(map(component_from, options.get("components", [])))
        sheet = read_sheet(path.parent / run["data"], list(_COLUMNS))
        kind = LimbSpectra if run.get("limbs") else Observation
        observation = kind.from_arrays(*map(sheet.numbers, _COLUMNS), sheet.text("instrument"))  # type: ignore[call-arg]
        _check_options(options)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is not a retrieval's run.toml: it has no {error}.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is not a retrieval's run.toml: {error}.") from None
    posterior = retrieve(observation, **options, progress=progress)
    return compare_models(posterior, run["compare"], progress) if "compare" in run else posterior


def _check_options(options: dict[str, Any]) -> None:
    """Raise a TypeError or a ValueError for an unknown option, or a value of the wrong kind."""
    kinds: dict[str, type] = {"gases": list, "opacity": str, "priors": dict, "components": list}
    kinds |= {"particles": int, "seed": int}
    signature(retrieve).bind(None, **options)
    for name, value in options.items():
        if not isinstance(value, kinds.get(name, int | float)):
            raise TypeError(f"{name} cannot be {value!r}")
    for ends in options.get("priors", {}).values():
        np.asarray(ends, float)
