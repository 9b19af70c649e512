from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table
from retrieval.support.errors import InputError

if TYPE_CHECKING:
    from retrieval.transit import ModelComparison, Posterior

_Folder = Annotated[Path, Option(metavar="DIR", help="The folder to write in.")]


def retrieve(
    spectra: options.Observed,
    out: _Folder,
    planet: Annotated[
        str | None, Option(metavar="NAME", help="Take the system from the built-in catalogue.")
    ] = None,
    star_radius: Annotated[float | None, Option(help="In Suns.")] = None,
    planet_mass: Annotated[float | None, Option(help="In Jupiters.")] = None,
    planet_radius: Annotated[
        float | None, Option(help="In Jupiters, roughly: it is fitted.")
    ] = None,
    star_radius_error: Annotated[float | None, Option(help="Fit the star's radius too.")] = None,
    planet_mass_error: Annotated[float | None, Option(help="Fit the planet's mass too.")] = None,
    star_temperature: options.StarTemperature = None,
    gases: options.Gases = None,
    profile: options.Profile = None,
    chemistry: options.Chemistry = None,
    free_gases: options.FreeGases = None,
    effects: options.Effects = None,
    two_limbs: Annotated[
        bool, Option("--two-limbs", help="The two files are the morning's and the evening's.")
    ] = False,
    compare: Annotated[
        bool, Option("--compare", help="Fit each extension too, and weigh them by evidence.")
    ] = False,
    prior: options.Priors = None,
    opacity: options.Opacity = None,
    opacity_error: options.OpacityError = 1.0,
    top_pressure: options.TopPressure = None,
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
    from retrieval.support import outputs
    from retrieval.transit.forward.choices import components_from_options
    from retrieval.transit.retrieving.priors import parse_changes
    from retrieval.transit.retrieving.systems import system_of

    outputs.check_folder(out, outputs.RETRIEVAL, *spectra)
    changes = parse_changes(prior or [])
    components = components_from_options(profile, chemistry, free_gases, effects)
    given = star_radius, planet_mass, planet_radius, star_temperature
    system = system_of(planet, *given)
    reading: dict[str, Any] = {
        "star_radius": system.star_radius,
        "planet_radius": system.planet_radius,
        "columns": columns,
        "wavelength_unit": wavelength_unit,
        "depth_unit": depth_unit,
        "widths": widths,
    }
    if not two_limbs:
        observation = transit.read_observation(spectra, **reading)
    elif len(spectra) == 2:
        observation = transit.read_limbs(spectra[0], spectra[1], **reading)
    else:
        raise InputError("--two-limbs needs two files: the morning's, and then the evening's.")
    posterior = transit.retrieve(
        observation,
        planet=planet,
        star_radius=star_radius,
        planet_mass=planet_mass,
        planet_radius=planet_radius,
        star_radius_error=star_radius_error,
        planet_mass_error=planet_mass_error,
        star_temperature=star_temperature,
        gases=gases,
        priors=changes,
        opacity=opacity,
        opacity_error=opacity_error,
        top=top_pressure,
        components=components,
        significance=significance,
        particles=particles,
        seed=seed,
    )
    _report(transit.compare_models(posterior) if compare else posterior, out)


def rerun(
    run: Annotated[Path, Argument(help="A folder from 'retrieve', or its run.toml.")],
    out: _Folder,
) -> None:
    """Repeat a retrieval, with the data and the options that it wrote down. They may be edited."""
    from retrieval import transit
    from retrieval.support import outputs

    outputs.check_folder(out, outputs.RETRIEVAL)
    _report(transit.rerun(run), out)


def _report(found: "Posterior | ModelComparison", out: Path) -> None:
    from retrieval.report import findings
    from retrieval.report import posterior as report
    from retrieval.transit import ModelComparison

    report.write_retrieval(found, out)
    echo(report.verdict(found))
    if isinstance(found, ModelComparison):
        print_table(findings.models_table(found))
        echo("Averaged over the models:")
        print_table(findings.averaged_table(found))
        echo(f"With the model {found.preferred}:")
        found = found.posteriors[found.preferred]
    print_table(findings.findings_table(found))
    if found.bayes_factors is not None:
        print_table(findings.significance_table(found.bayes_factors))
    echo("\n".join(found.notes))
    echo(
        f"Wrote {out / 'report.html'}, with summary.csv, samples.csv and a paper's files beside it."
    )
