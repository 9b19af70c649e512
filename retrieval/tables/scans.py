"""What the readers of instruments' files have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from retrieval.support.errors import InputError
from retrieval.support.files import check_readable
from retrieval.tables.ordinates import with_ordinate
from retrieval.tables.table import Table

LARGEST_BYTES = 500 * 10**6


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Refuse a file that is too large, or that the parser in the block fails on."""
    check_readable(path, LARGEST_BYTES)
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # The libraries share no class of error.
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{path} is cut short or damaged, or is not {kind} ({cause}).") from error


def names_after(source: Path | str, count: int) -> list[str]:
    """For spectra that have no names of their own."""
    stem = Path(source).stem
    return [stem] if count == 1 else [f"{stem}_{n + 1}" for n in range(count)]


def scan_table(
    path: Path,
    centres: ArrayLike,
    spectra: ArrayLike,
    unit: str,
    ordinate: str,
    names: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Table:
    """One spectrum or several, without the channels that the instrument left blank."""
    centres, spectra = np.asarray(centres, float), np.atleast_2d(np.asarray(spectra, float))
    if spectra.shape[1:] != centres.shape:
        raise InputError(
            f"{path} is damaged: it has {spectra.shape[1]} values for {len(centres)} channels."
        )
    if (blank := ~np.isfinite(spectra).any(0)).any():
        notes = [*notes, f"Left out {blank.sum()} channels that have no value."]
    if not names or len(set(names)) < len(names):
        names = names_after(path, len(spectra))
    table = Table.from_arrays(
        spectra[:, ~blank], centres[~blank], {"sample": names}, unit=unit, source=str(path)
    )
    return with_ordinate(replace(table, notes=tuple(notes)), ordinate)
