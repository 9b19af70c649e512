"""Checked downloads, and the folder for what is cached."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pooch

from retrieval.errors import InputError
from retrieval.progress import progress_bar


def cache_folder() -> Path:
    """The user's cache, or the folder that RETRIEVAL_CACHE names."""
    return Path(os.environ.get("RETRIEVAL_CACHE") or pooch.os_cache("spectral-retrieval"))


class _Meter:
    """The part of tqdm's interface that pooch drives, as shares of the download."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self.advance, self.total = advance, 0

    def update(self, size: int) -> None:
        self.advance(size / self.total if self.total else 0)

    def reset(self) -> None:
        self.total = 0

    close = reset


def download(url: str, path: Path, check: Callable[[Path], object], progress: bool = True) -> None:
    """Fetch a file that is not there yet. It appears only if ``check`` raises no InputError."""

    def fetch(url: str, temporary: str, _: Any) -> None:
        with progress_bar(path.name, 1, progress) as advance:
            pooch.HTTPDownloader(_Meter(advance), 2**20, timeout=60)(url, temporary, None)
        try:
            check(Path(temporary))
        except InputError as error:
            reason = str(error).replace(temporary, "it")
            raise InputError(f"{url} is not the expected file: {reason}") from error

    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        pooch.retrieve(url, known_hash=None, fname=path.name, path=path.parent, downloader=fetch)
    except OSError as error:
        raise InputError(
            f"Could not download {url} ({error}). Run the command again: finished files are kept."
        ) from error
    finally:
        logger.disabled = was_disabled
