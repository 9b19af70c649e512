"""Finished pieces of a long job, kept so that running it again does only what is left."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.store import read_document, write_document

Document = dict[str, Any]


def fingerprint(*parts: Any) -> str:
    """A short name for nested JSON values and arrays, under this release of the code."""

    def digest(array: np.ndarray) -> list[Any]:
        return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]

    text = json.dumps([version("spectral-retrieval"), parts], default=digest, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def recalled(path: Path) -> Document | None:
    """The document at ``path``, unless there is none or it is damaged."""
    with suppress(InputError):
        return read_document(path, lambda document, _: document)
    return None


def remembered(path: Path, compute: Callable[[], Document]) -> Document:
    """The document at ``path``, which is computed and written if it cannot be recalled."""
    if (document := recalled(path)) is None:
        write_document(document := compute(), path)
    return document
