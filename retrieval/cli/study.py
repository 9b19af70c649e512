from typing import Annotated

from typer import Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table
from retrieval.support.errors import InputError
from retrieval.support.names import listing


def study(
    table: options.Spectra,
    targets: options.Targets,
    out: options.Resumed,
    design: Annotated[
        str, Option(metavar="NAME", help="paper (1380 fits), reduced (200) or quick (36).")
    ] = "paper",
    quick: Annotated[bool, Option("--quick", help="Short for --design quick.")] = False,
    runs: Annotated[int | None, Option(min=2, help="Random splits. Default: the design's.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Of each fit. Default: the design's.")] = None,
    labels: options.Labels = None,
    group: options.Group = None,
    scheme: Annotated[str, Option(metavar="NAME", help="The preprocessing, as for train.")] = "L2",
    log: options.Log = None,
    instrument: options.Instrument = "auto",
    keep: options.Keep = None,
    drop: options.Drop = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    at_once: Annotated[
        int | None,
        Option(min=1, help="Networks under one vmap. Default: 1 on a CPU, up to 64 for each GPU."),
    ] = None,
) -> None:
    """Test whether L1, L2, dropout or the divergence helps the CNN on a table."""
    from retrieval import studies
    from retrieval.report import study as report

    found = studies.study(
        table,
        targets,
        design="quick" if quick else design,
        runs=runs,
        epochs=epochs,
        out=out,
        labels=labels,
        group=group,
        scheme=scheme,
        log=log or (),
        instrument=instrument,
        keep=keep or (),
        drop=drop or (),
        seed=seed,
        scheduler=scheduler,
        at_once=at_once,
        announce=echo,
    )
    report.write_study(found, out / "report.html")
    echo("\n".join(found.notes))
    echo(f"\nTest RMSE, as the mean of {found.design.runs} runs:")
    print_table(report.rmse_table(found))
    echo("Changes in the overall RMSE:")
    print_table(report.changes_table(found))
    echo(report.verdict(found))
    echo(f"Wrote {out / 'report.html'}, with {listing(studies.results.FILES)} beside it.")
    if found.failures:
        causes = [f"\n  {fit}: {error}" for fit, error in list(found.failures.items())[:10]]
        raise InputError(f"{len(found.failures)} fits failed.{''.join(causes)}")
