"""The model file: a zip of a JSON manifest and plain arrays, whatever the model."""

import json
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, check_readable, replacing

FORMAT = "spectral-retrieval model"
VERSION = 4
# The name in a survey's model file. Any other is a regressor's.
SURVEY_MODEL = "posterior"
_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

_T = TypeVar("_T")


def write_document(document: dict[str, Any], path: PathLike) -> None:
    """Write nested dicts, lists, JSON values and arrays, atomically and reproducibly."""
    arrays: dict[str, np.ndarray] = {}

    def refer(value: np.ndarray | np.generic) -> dict[str, str]:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = np.asarray(value)
        return {"$array": name}

    manifest = {"format": FORMAT, "version": VERSION, "model": document}
    text = json.dumps(manifest, default=refer, indent=1, allow_nan=False)
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_document(path: PathLike, build: Callable[[dict[str, Any], int], _T]) -> _T:
    """Read what :func:`write_document` wrote, and build from it and its format version.

    Nothing in the file is run.

    Raises:
        InputError: if the file is no model, is newer than this release, or is damaged, which is
            also what any failure of ``build`` means.
    """
    check_readable(Path(path))
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return build(*_document(archive, path))
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{path} is damaged, or is not a model file ({type(error).__name__}: {error}). "
                "Copy it again, or make one with 'retrieval train'."
            ) from error


def _document(archive: zipfile.ZipFile, path: PathLike) -> tuple[dict[str, Any], int]:
    def resolve(value: dict[str, Any]) -> Any:
        if "$array" not in value:
            return value
        with archive.open(value["$array"]) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    text = archive.read(_MANIFEST)
    manifest = json.loads(text)
    if manifest["format"] != FORMAT:
        raise ValueError(f"its format is '{manifest['format']}'")
    if manifest["version"] > VERSION:
        raise InputError(
            f"{path} is from a newer release (format version {manifest['version']}; this one reads "
            f"up to {VERSION}). Upgrade spectral-retrieval."
        )
    if (broken := archive.testzip()) is not None:
        raise ValueError(f"{broken} fails its checksum")
    return json.loads(text, object_hook=resolve)["model"], manifest["version"]
