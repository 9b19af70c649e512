from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.support.errors import InputError
from retrieval.support.names import listing

if TYPE_CHECKING:
    from retrieval.transit import Observation


def show(
    spectra: Annotated[
        list[Path], Argument(help="Tables, instruments' files or folders, or one transit's files.")
    ],
    star_radius: Annotated[float | None, Option(help="In Suns, to check the depths.")] = None,
    planet_radius: Annotated[float | None, Option(help="In Jupiters, likewise.")] = None,
    out: Annotated[
        Path | None, Option(metavar="CSV", help="Write the table, or a transit's points.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="PNG", help="Default: NAME_shown.png, here or beside --out.")
    ] = None,
    columns: options.Columns = None,
    wavelength_unit: options.WavelengthUnit = None,
    depth_unit: options.DepthUnit = None,
    widths: options.Widths = None,
    labels: options.Labels = None,
    target: Annotated[
        str | None, Option(metavar="COL", help="A label by which to colour a table's spectra.")
    ] = None,
    table: Annotated[
        bool, Option("--table", help="Read a table of spectra, even if it looks like a transit.")
    ] = False,
) -> None:
    """Print and plot how a table, an instrument's file or a transit spectrum is understood."""
    from retrieval.support import outputs
    from retrieval.tables.formats import file_of

    named = out or Path(file_of(spectra[0]).resolve().name)
    plot = plot or named.with_name(f"{named.stem}_shown.png")
    if plot.suffix.lower() not in outputs.SHOWN_PLOT.endings:
        raise InputError(f"End the plot's name in .png, .pdf or .svg, not '{plot.suffix}'.")
    outputs.check_output(plot, outputs.SHOWN_PLOT, *spectra)
    transit = {"star_radius": star_radius, "planet_radius": planet_radius, "columns": columns}
    transit |= {"wavelength_unit": wavelength_unit, "depth_unit": depth_unit, "widths": widths}
    given = {name: value for name, value in transit.items() if value is not None}
    is_table = table or labels is not None or target is not None
    if given and is_table:
        raise InputError(
            f"--{next(iter(given)).replace('_', '-')} is for transits, not for tables."
        )
    if not is_table and (observation := _observation(spectra, given)) is not None:
        _show_observation(observation, spectra, out, plot)
    else:
        _show_table(spectra, labels, target, out, plot)
    echo(f"Wrote {' and '.join(map(str, filter(None, (out, plot))))}")


def _observation(spectra: list[Path], given: dict[str, Any]) -> "Observation | None":
    """None if the files are no transit, and the user has not said that they are."""
    from retrieval.transit.observations.reading import may_be_observation, read_observation

    try:
        return read_observation(spectra, **given)
    except InputError:
        if given or any(map(may_be_observation, spectra)):
            raise
        return None


def _show_observation(
    observation: "Observation", spectra: list[Path], out: Path | None, plot: Path
) -> None:
    from retrieval.report.figures import save_figure
    from retrieval.report.observations import observation_figure
    from retrieval.support import outputs
    from retrieval.tables import write_csv

    if out is not None:
        outputs.check_output(out, outputs.SHOWN_POINTS, *spectra)
        write_csv(observation.frame(), out)
    save_figure(observation_figure(observation), plot)
    echo("\n".join(observation.notes))
    if len(observation.instruments) > 1:
        echo(f"Instruments: {', '.join(observation.instruments)}")
    echo(f"In all: {observation}")


def _show_table(
    spectra: list[Path], labels: Path | None, target: str | None, out: Path | None, plot: Path
) -> None:
    from retrieval.report.figures import save_figure
    from retrieval.report.spectra import table_figure
    from retrieval.support import outputs
    from retrieval.tables import read_table, write_table
    from retrieval.tables.merging import stack_tables

    targets = [] if target is None else [target]
    if len(spectra) == 1:
        table = read_table(spectra[0], labels, targets=targets)
    else:
        table = stack_tables([read_table(path, targets=targets) for path in spectra])
        table = read_table(table, labels, targets=targets)
    figure = table_figure(table, target)
    if out is not None:
        outputs.check_output(out, outputs.spectra(list(table.columns)), *spectra, labels)
        write_table(table, out)
    save_figure(figure, plot)
    echo(f"Data: {len(table)} {'spectra' if len(table) > 1 else 'spectrum'}, {table.axis}")
    for note in table.notes:
        echo(note)
    echo(f"Other columns: {listing(table.columns)}")
