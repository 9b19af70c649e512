from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table
from retrieval.support.errors import InputError
from retrieval.support.names import listing


def study(
    tables: Annotated[
        list[Path],
        Argument(
            help="A table of spectra, or several, of which each uses the targets that it has."
        ),
    ],
    targets: options.Targets,
    out: options.Resumed,
    design: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="paper (1380 fits), reduced (200), quick (36) or pooled (32). Default: paper, or "
            "pooled for several tables.",
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Short for --design quick.")] = False,
    runs: Annotated[int | None, Option(min=2, help="Random splits. Default: the design's.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Of each fit. Default: the design's.")] = None,
    network: Annotated[
        str | None, Option(metavar="NAME", help="paper, or improved as in the model cnn.")
    ] = None,
    label_noise: Annotated[
        float | None, Option(help="Added to the training labels, in standard deviations.")
    ] = None,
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
    """Test whether L1, L2, dropout or the divergence helps the CNN, on one table or several."""
    from retrieval import studies
    from retrieval.report import study as report

    design = "quick" if quick else design or ("paper" if len(tables) == 1 else "pooled")
    settings: dict[str, Any] = {
        "design": design,
        "runs": runs,
        "epochs": epochs,
        "network": network,
        "label_noise": label_noise,
        "out": out,
        "labels": labels,
        "group": group,
        "scheme": scheme,
        "log": log or (),
        "instrument": instrument,
        "keep": keep or (),
        "drop": drop or (),
        "seed": seed,
        "scheduler": scheduler,
        "at_once": at_once,
        "announce": echo,
    }
    if len(tables) > 1:
        pooled = studies.pooled_study(studies.pooling.named(tables, targets, labels), **settings)
        report.write_pooled_study(pooled, out)
        print_table(report.pooled_table(pooled))
        echo(report.pooled_verdict(pooled))
        echo(f"Wrote {out / 'report.html'}, with tests.csv, changes.csv and each table's folder.")
        _check({f"{n}: {k}": v for n, s in pooled.studies.items() for k, v in s.failures.items()})
        return
    found = studies.study(tables[0], targets, **settings)
    report.write_study(found, out / "report.html")
    echo("\n".join(found.notes))
    echo(f"\nTest RMSE, as the mean of {found.design.runs} runs:")
    print_table(report.rmse_table(found))
    echo("Changes in the overall RMSE:")
    print_table(report.changes_table(found))
    echo(report.verdict(found))
    echo(f"Wrote {out / 'report.html'}, with {listing(studies.results.FILES)} beside it.")
    _check(found.failures)


def _check(failures: dict[str, str]) -> None:
    if failures:
        causes = [f"\n  {fit}: {error}" for fit, error in list(failures.items())[:10]]
        raise InputError(f"{len(failures)} fits failed.{''.join(causes)}")
