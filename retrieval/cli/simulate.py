from pathlib import Path
from typing import Annotated

from typer import Option, echo

from retrieval.cli import options


def simulate(
    out: Annotated[Path, Option(metavar="TABLE", help="A .csv, .tsv, .parquet or .npz to write.")],
    n: Annotated[int | None, Option(help="The number of random spectra.")] = None,
    parameters: Annotated[
        Path | None, Option(metavar="CSV", help="Instead, a row of parameters for each spectrum.")
    ] = None,
    planets: Annotated[
        list[Path] | None,
        Option(metavar="CSV", help="A list of planets; may be repeated. Default: made up."),
    ] = None,
    opacity: options.Opacity = None,
    bins: Annotated[
        Path | None, Option(metavar="CSV", help="Columns wavelength, width. Default: Ariel's 52.")
    ] = None,
    gases: Annotated[
        list[str] | None,
        options.names("With log10 ranges. Default: H2O,CO2,CH4,CO,NH3.", "A,B:LOW:HIGH"),
    ] = None,
    clouds: Annotated[bool, Option("--clouds", help="Draw a cloud deck and a haze.")] = False,
    profile: options.Profile = None,
    chemistry: options.Chemistry = None,
    free_gases: options.FreeGases = None,
    effects: options.Effects = None,
    top_pressure: options.TopPressure = None,
    star_temperature: options.StarTemperature = None,
    paper: Annotated[
        bool, Option("--paper", help="Forestano et al.'s set-up: a top at 1e-5 bar, plain bins.")
    ] = False,
    noise: Annotated[float, Option(metavar="PPM", help="Gaussian noise, alike in all bins.")] = 0,
    snr: Annotated[
        float | None, Option(help="Photon noise: five scale heights over the median error bar.")
    ] = None,
    errors: Annotated[
        bool, Option("--errors", help="Add each bin's error bar, for 'survey'.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same table.")] = 0,
) -> None:
    """Make a labelled table of exoplanet transit spectra."""
    from retrieval import transit
    from retrieval.support import outputs
    from retrieval.tables.writing import check_table_ending
    from retrieval.transit.forward.choices import components_from_options

    outputs.check_output(out, outputs.SIMULATED, parameters, bins, *(planets or []))
    check_table_ending(out)
    simulation = transit.simulate(
        n,
        parameters=parameters,
        planets=planets or None,
        opacity=opacity,
        bins=bins or transit.ARIEL,
        gases=gases,
        clouds=clouds,
        components=components_from_options(profile, chemistry, free_gases, effects),
        top=top_pressure,
        star_temperature=star_temperature,
        paper=paper,
        noise=noise,
        snr=snr,
        errors=errors,
        seed=seed,
    )
    echo("\n".join(simulation.notes))
    simulation.write(out)
    echo(f"Wrote {out}: {simulation.count:,} spectra on {len(simulation.bins)} bins.")
