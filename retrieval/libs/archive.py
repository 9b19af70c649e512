"""Fetching the two laboratory databases from the Planetary Data System's Geosciences Node."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from retrieval.libs.databases import (
    CCS_ENDING,
    COMPOSITIONS,
    LIBRARY,
    library_header,
    name_key,
    read_chemcam,
    read_compositions,
    read_supercam,
)
from retrieval.support.downloads import download, listed
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import find_name
from retrieval.support.progress import progress_bar
from retrieval.tables import Table
from retrieval.tables.products import DUST_SHOTS

URL = "https://pds-geosciences.wustl.edu/"
FOLDERS = {
    "chemcam": "msl/msl-m-chemcam-libs-4_5-rdr-v1/mslccm_1xxx/calib/",
    "supercam": "m2020/urn-nasa-pds-mars2020_supercam/calibration_supercam/",
}
CAMPAIGNS = ("calib_2015/1600mm/", "calib_2021/1600mm/")
_CONNECTIONS = 4

_T = TypeVar("_T")


def download_database(
    instrument: str,
    folder: PathLike,
    url: str = URL,
    *,
    dust_shots: int = DUST_SHOTS,
    progress: bool = True,
) -> Table:
    """Fetch what the folder lacks of "chemcam" or "supercam", and read it all as one table.

    Args:
        instrument: whose database.
        folder: where the archive's files are kept, as they are.
        url: the archive's root, or a mirror's.
        dust_shots: the first shots to drop from ChemCam's files. SuperCam's are averaged already.
        progress: whether to draw bars on a terminal.
    """
    name, folder = find_name(instrument, list(FOLDERS), "instrument"), Path(folder)
    base = f"{url.rstrip('/')}/{FOLDERS[name]}"
    if name == "supercam":
        download(base + LIBRARY, folder / LIBRARY, library_header, progress)
        return read_supercam(folder / LIBRARY)

    download(base + COMPOSITIONS, folder / COMPOSITIONS, read_compositions, progress)
    known = read_compositions(folder / COMPOSITIONS).index
    targets = {
        Path(campaign, target): address
        for campaign in CAMPAIGNS
        for target, address in listed(base + campaign).items()
        if name_key(target) in known
    }
    if not targets:
        raise InputError(f"{base}{CAMPAIGNS[0]} lists no target that has a composition.")
    listings = _each(
        "Listing", lambda address: listed(address.rstrip("/") + "/"), targets.values(), progress
    )
    files = [
        (address, folder / target / file)
        for target, found in zip(targets, listings, strict=True)
        for file, address in found.items()
        if file.lower().endswith(CCS_ENDING)
    ]
    _each(
        "Downloading", lambda file: download(file[0], file[1], _refuse_page, False), files, progress
    )
    return read_chemcam(folder, dust_shots, progress)


def _each(title: str, work: Callable[..., _T], items: Iterable, progress: bool) -> list[_T]:
    items, results = list(items), []
    with progress_bar(title, len(items), progress) as advance:
        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            for result in pool.map(work, items):
                results.append(result)
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def _refuse_page(path: Path) -> None:
    """A server in trouble answers with a web page, which must not pass for a finished file."""
    with path.open("rb") as file:
        if file.read(200).lstrip().startswith(b"<"):
            raise InputError("it is a web page.")
