"""A survey's samples in the layout of the Ariel Data Challenge's regular track."""

import h5py
import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, replacing
from retrieval.support.names import listing
from retrieval.transit.surveys.results import Survey

COLUMNS = {
    2022: ["temperature", "log_H2O", "log_CO2", "log_CH4", "log_CO", "log_NH3"],
    2023: ["planet_radius", "temperature", "log_H2O", "log_CO2", "log_CO", "log_CH4", "log_NH3"],
}


def columns_of(year: int) -> list[str]:
    if year not in COLUMNS:
        raise InputError(f"A submission is for the challenge of 2022 or 2023, not {year}.")
    return COLUMNS[year]


def write_submission(survey: Survey, path: PathLike, year: int) -> None:
    """HDF5, with a group for each fitted planet that holds its ``tracedata`` and ``weights``."""
    columns = columns_of(year)
    if missing := [name for name in columns if name not in survey.free]:
        raise InputError(f"A submission needs {listing(missing)}, which this survey does not fit.")
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs["generator"] = "spectral-retrieval"
        for name in survey.fits:
            samples = survey.samples(name)[columns].to_numpy()
            # A slash would start a subgroup.
            group = file.create_group(f"Planet_{name}".replace("/", "_"))
            group.attrs["ID"] = int(name) if name.isdecimal() else name
            group["tracedata"] = samples
            group["weights"] = np.full(len(samples), 1 / len(samples))
