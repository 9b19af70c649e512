from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table


def validate(
    model: Annotated[Path, Argument(help="A file written by 'retrieval train'.")],
    table: Annotated[Path, Argument(help="Spectra of new samples, with their reference values.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write in.")],
    labels: options.Labels = None,
    group: options.Group = None,
    level: Annotated[float, Option(help="The probability that an interval holds the truth.")] = 0.9,
) -> None:
    """Test a model on an independent set, and write a report to file."""
    from retrieval.calibration import validation
    from retrieval.report import validation as report

    found = validation.validate(model, table, labels=labels, group=group, level=level, out=out)
    files = {"Model": model, "Spectra": table, "Reference values": labels}
    report.write_validation(found, out / "report.html", files)
    echo("\n".join(found.notes))
    print_table(report.scores_table(found.statistics(), level))
    echo("\n".join([*(f"Warning: {warning}" for warning in found.warnings), report.summary(found)]))
    echo(f"Wrote {out / 'report.html'}, with scores.csv and predictions.csv beside it.")
