from pathlib import Path
from typing import Annotated

from typer import Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table


def retrieve(
    spectra: options.Observed,
    star_radius: Annotated[float, Option(help="In Suns.")],
    planet_mass: Annotated[float, Option(help="In Jupiters.")],
    planet_radius: Annotated[float, Option(help="In Jupiters, roughly: it is fitted.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write in.")],
    star_radius_error: Annotated[float | None, Option(help="Fit the star's radius too.")] = None,
    planet_mass_error: Annotated[float | None, Option(help="Fit the planet's mass too.")] = None,
    gases: options.Gases = None,
    prior: options.Priors = None,
    opacity: options.Opacity = None,
    top_pressure: Annotated[float, Option(metavar="BAR", help="Where the model ends.")] = 1e-6,
    significance: Annotated[
        bool, Option("--significance", help="Fit again without each gas, for its Bayes factor.")
    ] = False,
    particles: options.Particles = 1000,
    seed: options.SampleSeed = 0,
    columns: options.Columns = None,
    wavelength_unit: options.WavelengthUnit = None,
    depth_unit: options.DepthUnit = None,
    widths: options.Widths = None,
) -> None:
    """Fit an atmosphere to an observed transit spectrum, and say what is known of it."""
    from retrieval import transit
    from retrieval.report import posterior as report
    from retrieval.support import outputs
    from retrieval.transit.retrieving.priors import parse_changes

    outputs.check_folder(out, outputs.RETRIEVAL, *spectra)
    changes = parse_changes(prior or [])
    observation = transit.read_observation(
        spectra,
        star_radius=star_radius,
        planet_radius=planet_radius,
        columns=columns,
        wavelength_unit=wavelength_unit,
        depth_unit=depth_unit,
        widths=widths,
    )
    posterior = transit.retrieve(
        observation,
        star_radius=star_radius,
        planet_mass=planet_mass,
        planet_radius=planet_radius,
        star_radius_error=star_radius_error,
        planet_mass_error=planet_mass_error,
        gases=gases,
        priors=changes,
        opacity=opacity,
        top=top_pressure,
        significance=significance,
        particles=particles,
        seed=seed,
    )
    report.write_retrieval(posterior, out)
    echo(posterior.verdict)
    print_table(report.findings_table(posterior))
    if posterior.bayes_factors is not None:
        print_table(report.significance_table(posterior.bayes_factors))
    echo("\n".join(posterior.notes))
    echo(f"Wrote {out / 'report.html'}, with summary.csv and samples.csv beside it.")
