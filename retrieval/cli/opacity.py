from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from retrieval.cli import options

app = Typer(help="Manage opacity tables.", no_args_is_help=True)


@app.command()
def download(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to keep them. Default: where all commands look."),
    ] = None,
    gases: Annotated[list[str] | None, options.names("Default: H2O,CO2,CH4,CO,NH3,SO2.")] = None,
    url: Annotated[str | None, Option(help="A mirror of ExoMol's database.")] = None,
) -> None:
    """Fetch ExoMolOP's cross sections, about 365 MB a gas."""
    from retrieval.transit.opacities import exomol
    from retrieval.transit.opacities.folders import download_folder

    folder = out or download_folder()
    paths = exomol.download_opacities(folder, gases or list(exomol.FILES), url or exomol.URL)
    echo(f"{len(paths)} tables from ExoMolOP (Chubb et al. 2021, CC BY-SA 4.0) are in {folder}.")
    if out:
        echo(f"Use them with --opacity {folder}")
    else:
        echo("Commands now use them by default. For the package's own, give --opacity built-in.")
