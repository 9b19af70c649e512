from pathlib import Path
from typing import Annotated

from typer import Option, echo

from retrieval.cli import options


def show(
    spectra: options.Observed,
    star_radius: Annotated[float | None, Option(help="In Suns, to check the depths.")] = None,
    planet_radius: Annotated[float | None, Option(help="In Jupiters, likewise.")] = None,
    out: Annotated[
        Path | None, Option(metavar="CSV", help="Write the points, in µm and as fractions.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="PNG", help="Default: NAME_shown.png, here or beside --out.")
    ] = None,
    columns: options.Columns = None,
    wavelength_unit: options.WavelengthUnit = None,
    depth_unit: options.DepthUnit = None,
    widths: options.Widths = None,
) -> None:
    """Print and plot how an observed transit spectrum is understood."""
    from retrieval.report.figures import save_figure
    from retrieval.report.transit_figures import observation_figure
    from retrieval.support import outputs
    from retrieval.support.errors import InputError
    from retrieval.tables import write_csv
    from retrieval.transit import read_observation

    named = out or Path(spectra[0].name)
    plot = plot or named.with_name(f"{named.stem}_shown.png")
    if plot.suffix.lower() not in outputs.SHOWN_PLOT.endings:
        raise InputError(f"End the plot's name in .png, .pdf or .svg, not '{plot.suffix}'.")
    if out is not None:
        outputs.check_output(out, outputs.SHOWN_POINTS, *spectra)
    outputs.check_output(plot, outputs.SHOWN_PLOT, *spectra)
    observation = read_observation(
        spectra,
        star_radius=star_radius,
        planet_radius=planet_radius,
        columns=columns,
        wavelength_unit=wavelength_unit,
        depth_unit=depth_unit,
        widths=widths,
    )
    if out is not None:
        write_csv(observation.frame(), out)
    save_figure(observation_figure(observation), plot)
    echo("\n".join(observation.notes))
    if len(observation.instruments) > 1:
        echo(f"Instruments: {', '.join(observation.instruments)}")
    echo(f"In all: {observation}")
    echo(f"Wrote {' and '.join(map(str, filter(None, (out, plot))))}")
