"""Finished pieces of a long job, kept so that running it again does only what is left."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.store import read_document, write_document

Document = dict[str, Any]

_LIBRARIES = (
    "blackjax",
    "flax",
    "jax",
    "numpy",
    "optax",
    "scikit-learn",
    "scipy",
    "xgboost",
)


def digest(*parts: Any) -> str:
    """A short hash of nested JSON values and arrays, which depends on nothing else."""

    def summary(array: np.ndarray) -> list[Any]:
        return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]

    text = json.dumps(parts, default=summary, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def fingerprint(*parts: Any) -> str:
    """The key of a checkpoint: a :func:`digest` of these values and of the code that uses them."""
    return digest(_code_digest(), parts)


@cache
def _code_digest() -> str:
    """Covers the source itself, since an editable install changes without a new version."""
    root = Path(__file__).parents[2]
    files = sorted([*root.glob("fdiv/**/*.py"), *root.glob("retrieval/**/*.py")])
    sources = [file.read_text(encoding="utf-8") for file in files]
    return digest(sources, [version(name) for name in _LIBRARIES])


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
