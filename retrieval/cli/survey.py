import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table
from retrieval.support.names import find_name, listing


def survey(
    source: Annotated[Path, Argument(help="An Ariel challenge folder, or a table of planets.")],
    out: options.Resumed,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="An earlier survey's network, to skip training.")
    ] = None,
    gases: options.Gases = None,
    profile: options.Profile = None,
    chemistry: options.Chemistry = None,
    free_gases: options.FreeGases = None,
    effects: options.Effects = None,
    prior: options.Priors = None,
    opacity: options.Opacity = None,
    opacity_error: options.OpacityError = 1.0,
    top_pressure: options.TopPressure = None,
    simulations: Annotated[int, Option(help="Atmospheres to train on.")] = 2**19,
    epochs: Annotated[int, Option(min=1, help="Passes over them.")] = 8,
    checks: Annotated[
        int, Option(min=0, max=10**4, help="Simulated planets for calibration.")
    ] = 100,
    detail: Annotated[
        list[str] | None, options.names("Planets that also get the report of 'retrieve'.")
    ] = None,
    particles: options.Particles = 1000,
    seed: options.SampleSeed = 0,
    scheduler: options.Scheduler = None,
    submission: Annotated[
        int | None,
        Option(metavar="YEAR", min=2022, max=2023, help="Write the Ariel challenge's submission."),
    ] = None,
) -> None:
    """Find checked posteriors for many planets, by training one network for them all."""
    from retrieval.report import survey as report
    from retrieval.report.posterior import write_retrieval
    from retrieval.support import outputs
    from retrieval.transit import surveys
    from retrieval.transit.forward.choices import components_from_options
    from retrieval.transit.retrieving.priors import parse_changes

    written = dict(outputs.SURVEY)
    if model is not None:
        del written[surveys.results.MODEL_FILE]
    if submission is not None:
        written |= outputs.SUBMISSION
    outputs.check_folder(out, written, source, model)
    catalogue = surveys.read_catalogue(source)
    names = list(catalogue.planets["planet"])
    detailed = {}
    for name in (find_name(wanted, names, "planet") for wanted in detail or []):
        safe = re.sub(r"[^\w-]+", "_", name)[:60]
        detailed[name] = out / f"row{names.index(name) + 1}_{safe}"
        outputs.check_folder(detailed[name], outputs.RETRIEVAL, source, model)
    found = surveys.survey(
        catalogue,
        out=out,
        model=model,
        gases=gases,
        priors=parse_changes(prior or []),
        opacity=opacity,
        opacity_error=opacity_error,
        components=components_from_options(profile, chemistry, free_gases, effects),
        top=top_pressure,
        simulations=simulations,
        epochs=epochs,
        checks=checks,
        particles=particles,
        seed=seed,
        scheduler=scheduler,
        announce=echo,
    )
    report.write_survey(found, out / "report.html")
    if submission is not None:
        surveys.write_submission(found, out / next(iter(outputs.SUBMISSION)), submission)
    echo(report.verdict(found))
    print_table(report.methods_table(found))
    for name, reason in list(found.skipped.items())[:10]:
        echo(f"Skipped planet {name}. {reason}")
    echo("\n".join(found.notes))
    others = listing(name for name in written if name != "report.html")
    echo(f"Wrote {out / 'report.html'}, with {others} beside it.")
    for name, folder in detailed.items():
        write_retrieval(found.posterior(name), folder)
        echo(f"Wrote {folder / 'report.html'}")
