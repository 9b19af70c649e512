from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

app = Typer(help="Manage opacity tables.", no_args_is_help=True)


@app.command()
def download(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep them. Default: the cache.")
    ] = None,
    gases: Annotated[str, Option(metavar="A,B")] = "H2O,CO2,CH4,CO,NH3,SO2",
    url: Annotated[str | None, Option(help="A mirror of ExoMol's database.")] = None,
) -> None:
    """Fetch ExoMolOP's cross sections, about 365 MB a gas."""
    from retrieval.support.downloads import cache_folder
    from retrieval.transit.opacities import exomol

    folder = out or cache_folder() / "exomol"
    paths = exomol.download_opacities(folder, gases.split(","), url or exomol.URL)
    echo(f"{len(paths)} tables from ExoMolOP (Chubb et al. 2021, CC BY-SA 4.0) are ready.")
    echo(f"Use them with --opacity {folder}")
