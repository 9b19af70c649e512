from pathlib import Path
from typing import Annotated

from typer import Option, echo

from retrieval.cli.output import print_table


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write in.")] = Path("demo"),
    label_noise: Annotated[
        float, Option(min=0, max=10, help="Error of the labels, as a share of their spread.")
    ] = 0.05,
    epochs: Annotated[int, Option(min=1, help="Passes of the CNN over the data.")] = 150,
) -> None:
    """Train on synthetic spectra of rocks, predict new ones and plot the result."""
    from retrieval.files import check_output
    from retrieval.report.demo import run_demo

    check_output(out / "report.html")
    echo("Training the CNN and PLS on synthetic emission spectra of rocks.")
    scores = run_demo(out, label_noise, epochs)
    echo("\nOn synthetic rocks that took no part in training (wt%):")
    print_table(scores)
    echo(f"Open {out / 'report.html'}. The synthetic tables and the model are beside it.")
