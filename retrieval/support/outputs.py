"""What each command writes, so that it replaces only its own kind of output.

A file is recognised by its contents, so the rule also holds for copies and for the files of earlier
releases. When an output changes, its entry here must go on recognising the old form.
"""

import csv
import os
import re
import zipfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, opening
from retrieval.support.names import listing
from retrieval.support.store import SURVEY_MODEL, read_document

_BYTES_READ = 2**21
_TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".npz")
# Other programs open a file by these endings, so they must not mislead.
_FORMATS = (
    *_TABLE_ENDINGS,
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".feather", ".json", ".xml", ".npy", ".mat"),
    *(".h5", ".hdf5", ".fits", ".html", ".htm", ".docx", ".pdf", ".png", ".svg"),
)


class Kind(NamedTuple):
    """A kind of file: the endings that suit its format, and a test of whether a file is one."""

    endings: tuple[str, ...]
    recognises: Callable[[Path], bool]


def check_output(path: Path, kind: Kind, *inputs: object) -> None:
    """Before long work, refuse a path that cannot be written or that holds something else.

    Those of the ``inputs`` that are paths are never replaced, whatever their kind.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you can write in.")
    if path.is_file():
        sources = (Path(source) for source in inputs if isinstance(source, str | os.PathLike))
        if any(source.exists() and path.samefile(source) for source in sources):
            raise InputError(f"Writing {path} would replace an input. Choose another name.")
        if path.stat().st_size > 0 and not _is_kind(path, kind):
            raise InputError(
                f"{path} exists, and is not an earlier output of this command, so it will not be "
                "replaced. Choose another --out, or move or delete that file."
            )
    ending = path.suffix.lower()
    if ending in _FORMATS and ending not in kind.endings:
        raise InputError(
            f"This output cannot be written as {ending}. End {path} in {listing(kind.endings)}."
        )


def check_folder(out: PathLike | None, files: Mapping[str, Kind], *inputs: object) -> Path | None:
    """The folder, if there is one, after :func:`check_output` of each file that goes in it."""
    if out is None:
        return None
    for name, kind in files.items():
        check_output(Path(out, name), kind, *inputs)
    return Path(out)


def _is_kind(path: Path, kind: Kind) -> bool:
    try:
        return kind.recognises(path)
    except (FileNotFoundError, ValueError, csv.Error, zipfile.BadZipFile):
        return False


def _opening(path: Path) -> str:
    return opening(path, _BYTES_READ).decode(errors="replace")


def _columns(path: Path) -> list[str]:
    """The header of a table in one of the formats that the product writes."""
    ending = path.suffix.lower()
    if ending == ".parquet":
        return _parquet_schema(path).names
    if ending == ".npz":
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    lines = _opening(path).splitlines(keepends=True)
    return next(csv.reader(lines, delimiter="\t" if ending == ".tsv" else ",")) or [""]


def containing(pattern: str, *endings: str) -> Kind:
    """Files in whose first two megabytes this regular expression is found."""
    return Kind(endings, lambda path: re.search(pattern, _opening(path)) is not None)


def table_with(*names: str, endings: tuple[str, ...] = (".csv",)) -> Kind:
    """Tables that have all these columns."""
    return Kind(endings, lambda path: set(names) <= set(_columns(path)))


def page(command: str, title: str) -> Kind:
    """A command's report. Pages from before they named their command are known by their title."""
    return containing(f'content="retrieval {command}"|<title>{title}', ".html", ".htm")


def spectra(names: Collection[str]) -> Kind:
    """Tables of spectra from the product's own writer that have no other columns than these."""

    def recognises(path: Path) -> bool:
        channels = re.compile(r"spectra|ordinate|(wavelength|-?[\d.]+(e[+-]\d+)?)( \S+)?")
        others = {name for name in _columns(path) if not channels.fullmatch(name)}
        return others <= set(names) and _is_from_our_writer(path)

    return Kind(_TABLE_ENDINGS, recognises)


def _is_from_our_writer(path: Path) -> bool:
    """It adds no pandas metadata to Parquet, compresses npz, and quotes every header of a text."""
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            return all(member.compress_type for member in archive.infolist())
    if path.suffix.lower() == ".parquet":
        return _parquet_schema(path).pandas_metadata is None
    return f'"{_columns(path)[-1]}"' in _opening(path)


def _parquet_schema(path: Path) -> Any:
    from pyarrow import parquet

    return parquet.read_schema(path)


def _model_name(path: Path) -> str:
    return read_document(path, lambda document, _: document["name"])


def _are_predictions(path: Path) -> bool:
    columns = _columns(path)
    has_intervals = any(f"{name}_low" in columns for name in columns)
    return has_intervals and "unfamiliar" in columns and "among_standards" not in columns


def _are_samples(path: Path) -> bool:
    """Their columns are the parameters of the summary beside them."""
    cells = csv.reader(_opening(path.with_name("summary.csv")).splitlines())
    return set(_columns(path)) <= {cell for row in cells for cell in row[:2]}


def _scores(of_study: bool) -> Kind:
    """A study's have the columns of a comparison's, and rows that pool the targets."""
    header = "model,scheme,target,mae,rmse,r2,train_seconds"

    def recognises(path: Path) -> bool:
        text = _opening(path)
        return text.startswith(header) and (",(overall)," in text) == of_study

    return Kind((".csv",), recognises)


MODEL = Kind((".model", ".npz"), lambda path: _model_name(path) != SURVEY_MODEL)
MODEL_REPORT = page("train", "A model of ")
PREDICTIONS = Kind((".csv",), _are_predictions)
SIMULATED = table_with("opacity", "temperature", "star_radius", endings=_TABLE_ENDINGS)
SHOWN_POINTS = containing(r"\Awavelength_um,width_um,depth,error(,instrument)?\r?\n", ".csv")
# Matplotlib's files, with the size of this figure as PNG, PDF and SVG state it.
SHOWN_PLOT = containing(
    r"(?s)\A(?=.*Matplotlib).*(IHDR\0\0\x04L\0\0\x01|MediaBox \[ 0 0 720 302.4 |0 0 720 302.4\")",
    *(".png", ".pdf", ".svg"),
)

COMPARISON = {
    "scores.csv": _scores(of_study=False),
    "report.html": page("compare", "Comparison of models"),
}
STUDY = {
    "scores.csv": _scores(of_study=True),
    "runs.csv": table_with("model", "run", "rmse", "train_seconds"),
    "tests.csv": table_with("model", "against", "p_corrected"),
    "choices.csv": table_with("model", "strengths", "best_epoch"),
    "report.html": page("study", "Regularisation study"),
}
POOLED_STUDY = {
    "changes.csv": table_with("model", "against", "table", "change"),
    "tests.csv": table_with("model", "against", "tables", "change"),
    "report.html": page("study", "Regularisation study"),
}
VALIDATION = {
    "scores.csv": table_with("target", "rmsep", "sep", "coverage"),
    "predictions.csv": table_with("unfamiliar", "among_standards"),
    "report.html": containing('content="retrieval validate"', ".html"),
}
RETRIEVAL = {
    "summary.csv": containing(r"\Aparameter,p16,p50,p84,", ".csv"),
    "samples.csv": Kind((".csv",), _are_samples),
    "significance.csv": table_with("gas", "log_bayes_factor"),
    "spectrum.csv": table_with("wavelength_um", "depth", "low95", "median"),
    "fine_spectrum.csv": table_with("wavelength_um", "limb", "low95"),
    "contributions.csv": table_with("wavelength_um", "all", "none", "opaque_bar"),
    "profile.csv": table_with("pressure_bar", "limb", "low95"),
    "models.csv": table_with("model", "log_evidence", "probability"),
    "model_summaries.csv": table_with("model", "parameter", "p50", "constraint"),
    "fitted_points.csv": containing(
        r"\Awavelength_um,width_um,depth,error,instrument\r?\n", ".csv"
    ),
    "run.toml": containing("retrieval rerun", ".toml"),
    "result.json": containing('"generator": "spectral-retrieval', ".json"),
    "table.tex": containing("% spectral-retrieval", ".tex"),
    "posterior.nc": containing("spectral-retrieval", ".nc"),
    **{
        f"{name}.pdf": containing(r"/Creator \(spectral-retrieval\)", ".pdf")
        for name in ("fit", "spectrum", "contributions", "profile", "corner")
    },
    "report.html": page("retrieve", "Retrieval of "),
}
SURVEY = {
    "summary.csv": table_with("planet", "parameter", "p50", "trusted"),
    "planets.csv": table_with("planet", "trusted", "method"),
    # The Ariel challenge's own table has this name too, but starts with an index.
    "QuartilesTable.csv": containing(r"\Aplanet_ID(,\w+_q[123])*\r?\n", ".csv"),
    "samples.parquet": Kind((".parquet",), _are_samples),
    "survey.model": Kind((".model",), lambda path: _model_name(path) == SURVEY_MODEL),
    "report.html": page("survey", "Survey of atmospheres"),
}
SUBMISSION = {"submission.hdf5": containing("spectral-retrieval", ".hdf5")}
