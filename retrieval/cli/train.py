from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from retrieval.cli.output import print_table
from retrieval.errors import InputError, split_names


def train(
    table: Annotated[Path, Argument(help="Spectra: CSV, TSV, xlsx, Parquet or npz.")],
    targets: Annotated[str, Option(metavar="A,B", help="The label columns to learn.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    model: Annotated[str, Option(metavar="NAME", help="cnn or pls.")] = "cnn",
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A second table that holds the labels.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="The column that marks replicates, or 'none'. Default: found."),
    ] = None,
    scheme: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="S, SL, N, NL, NM, NML, raw, total or L2. Default: chosen by cross-validation.",
        ),
    ] = None,
    log: Annotated[str, Option(metavar="A,B", help="Targets to learn as logarithms.")] = "",
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=NUMBER", help="A setting of the model, such as epochs=100."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=10**7, help="For the folds and the model.")] = 0,
) -> None:
    """Learn labels from spectra, and print the held-out errors."""
    from retrieval import training
    from retrieval.files import check_output
    from retrieval.report.tables import error_table
    from retrieval.tables import read_table
    from retrieval.tables.formats import file_of

    check_output(out, file_of(table), labels and file_of(labels))
    chosen = dict(map(_setting, settings or []))
    spectra = read_table(table, labels, targets=split_names(targets))
    fit = partial(training.train, spectra, targets, group=group, scheme=scheme, log=log, seed=seed)
    fitted = fit(model=model, settings=chosen)
    fitted.save(out)
    baseline = None if fitted.name == "pls" else fit(model="pls")
    echo("\n".join(fitted.notes))
    echo("\nErrors on held-out rows:")
    print_table(error_table(fitted, baseline))
    if baseline is not None and (baseline.errors["rmse"] / fitted.errors["rmse"]).prod() < 1:
        echo("PLS has the lower error on this table: consider --model pls.")
    echo(f"Wrote {out}")


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        number = float(value)
    except ValueError:
        raise InputError(f"--set takes NAME=NUMBER, such as epochs=100, not '{text}'.") from None
    return name.strip().replace("-", "_"), int(number) if number.is_integer() else number
