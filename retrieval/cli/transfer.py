from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table


def transfer(
    model: Annotated[Path, Argument(help="A file written by 'retrieval train'.")],
    table: Annotated[Path, Argument(help="A few standards, measured on the new instrument.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    paired: Annotated[
        Path | None, Option(metavar="FILE", help="The same samples, measured on the old one.")
    ] = None,
    labels: options.Labels = None,
    group: options.Group = None,
    seed: options.Seed = 0,
) -> None:
    """Move a model to another instrument or season."""
    from retrieval.calibration import transferring
    from retrieval.report.tables import error_table
    from retrieval.support import outputs
    from retrieval.tables.formats import file_of

    inputs = (path and file_of(path) for path in (table, paired, labels))
    outputs.check_output(out, outputs.MODEL, model, *inputs)
    moved = transferring.transfer(
        model, table, paired=paired, labels=labels, group=group, seed=seed
    )
    moved.save(out)
    echo("\n".join(moved.notes))
    echo("\nErrors on held-out standards of the new instrument:")
    print_table(error_table(moved))
    echo(f"Wrote {out}")
