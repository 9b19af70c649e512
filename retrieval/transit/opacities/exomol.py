"""Fetching ExoMolOP's cross sections (Chubb et al. 2021, CC BY-SA 4.0)."""

from collections.abc import Sequence
from pathlib import Path

from retrieval.support.downloads import download
from retrieval.support.names import find_name
from retrieval.transit.opacities.files import open_table

URL = "https://www.exomol.com/db/"
_ENDING = "R15000_0.3-50mu.xsec.TauREx.h5"
FILES = {
    "H2O": "H2O/1H2-16O/POKAZATEL/1H2-16O__POKAZATEL__" + _ENDING,
    "CO2": "CO2/12C-16O2/UCL-4000/12C-16O2__UCL-4000." + _ENDING,
    "CH4": "CH4/12C-1H4/YT34to10/12C-1H4__YT34to10." + _ENDING,
    "CO": "CO/12C-16O/Li2015/12C-16O__Li2015." + _ENDING,
    "NH3": "NH3/14N-1H3/CoYuTe/14N-1H3__CoYuTe." + _ENDING,
    "SO2": "SO2/32S-16O2/ExoAmes/32S-16O2__ExoAmes." + _ENDING,
}


def download_opacities(
    folder: Path, gases: Sequence[str] = tuple(FILES), url: str = URL
) -> list[Path]:
    """Fetch the files that the folder lacks, about 365 MB each, and return all their paths."""
    remote = [FILES[find_name(gas, list(FILES), "gas to download")] for gas in gases]
    paths = [folder / Path(name).name for name in remote]
    for name, path in zip(remote, paths, strict=True):
        download(f"{url.rstrip('/')}/{name}", path, open_table)
    return paths
