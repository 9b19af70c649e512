from typing import Annotated

from typer import Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table
from retrieval.support.errors import InputError

_SHOWN = 10


def compare(
    table: options.Spectra,
    targets: options.Targets,
    out: options.Resumed,
    models: Annotated[
        list[str] | None,
        options.names(f"Of {options.MODELS}. Default: the paper's eight."),
    ] = None,
    schemes: Annotated[
        list[str] | None,
        options.names(f"Of {options.SCHEMES}. Default: the paper's."),
    ] = None,
    labels: options.Labels = None,
    group: options.Group = None,
    log: options.Log = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="MODEL.NAME=NUMBER", help="A setting, such as svm.C=10."),
    ] = None,
    paper: Annotated[
        bool, Option("--paper", help="Use the hyperparameters of Forestano et al.")
    ] = False,
    folds: Annotated[
        int | None,
        Option(min=1, max=5, help="How many of five to test. Default: 1, or 5 under 2000 rows."),
    ] = None,
    instrument: options.Instrument = "auto",
    keep: options.Keep = None,
    drop: options.Drop = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
) -> None:
    """Rank models and preprocessing schemes on a table, with a report."""
    from retrieval.comparison import comparing
    from retrieval.report.comparison import ranking_table, write_report
    from retrieval.support import outputs
    from retrieval.tables.formats import file_of

    outputs.check_folder(out, outputs.COMPARISON, file_of(table), labels and file_of(labels))
    found = comparing.compare(
        table,
        targets,
        models=models or comparing.PAPER_MODELS,
        schemes=schemes,
        out=out,
        labels=labels,
        group=group,
        log=log or (),
        settings=_by_model(settings or []),
        paper=paper,
        folds=folds,
        instrument=instrument,
        keep=keep or (),
        drop=drop or (),
        seed=seed,
        scheduler=scheduler,
    )
    if found.results:
        write_report(found, out / "report.html")
        echo("\n".join(found.notes))
        echo("\nMean absolute errors, best first:")
        print_table(ranking_table(found)[:_SHOWN])
        echo(f"Wrote {out / 'report.html'} and {out / 'scores.csv'}: {len(found.results)} cells.")
    if found.failures:
        causes = "".join(f"\n  {cell}: {error}" for cell, error in found.failures.items())
        raise InputError(f"{len(found.failures)} of {len(found.cells)} cells failed.{causes}")


def _by_model(settings: list[str]) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for key, value in map(options.setting, settings):
        model, dot, name = key.partition(".")
        if not dot:
            raise InputError(f"Say which model's {key} to set, as in --set svm.C=10.")
        found.setdefault(model, {})[name.replace("-", "_")] = value
    return found
