"""Size limits on what is read, and writes that never leave half a file."""

import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from retrieval.support.errors import InputError

PathLike = str | os.PathLike[str]

LARGEST_FILE_BYTES = 2 * 10**9
# What h5py raises for a file that is damaged, or lacks what is asked of it.
HDF5_DAMAGE = (OSError, LookupError, RuntimeError, TypeError, ValueError)


def check_readable(path: Path, limit: float | None = None) -> None:
    """Refuse a missing or empty file, or one that is or unzips to more than the limit."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty.")
    # What is no sound archive is left for its reader to judge.
    with (
        suppress(zipfile.BadZipFile, NotImplementedError, ValueError),
        zipfile.ZipFile(path) as zip_,
    ):
        size = max(size, sum(member.file_size for member in zip_.infolist()))
    check_size(path, size, limit)


def check_size(path: Path, size: float, limit: float | None = None) -> None:
    """Refuse a file by the bytes that it says it unpacks to, before any are read."""
    if size > (limit := limit or LARGEST_FILE_BYTES):
        unit, name = (1e9, "GB") if limit >= 1e9 else (1e6, "MB")
        raise InputError(
            f"{path} holds {size / unit:.1f} {name}, and the limit is {limit / unit:g} {name}."
        )


def opening(path: Path, size: int) -> bytes:
    """A file's first bytes, and none of a folder or of what does not exist."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` once the block succeeds."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        yield path
        return
    target = path.resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        # A full disk's own error names no file.
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        with suppress(NotADirectoryError):
            temporary.unlink(missing_ok=True)
