from pathlib import Path
from typing import Annotated

from typer import Option, echo

from retrieval.cli.output import print_table


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write in.")] = Path("demo"),
    label_noise: Annotated[
        float, Option(min=0, max=10, help="Error of the labels, as a share of their spread.")
    ] = 0.05,
    epochs: Annotated[
        int | None, Option(min=1, help="Passes of the CNN over the data. Default: the model's.")
    ] = None,
    spectra: Annotated[
        int, Option(min=100, max=10**5, help="The number of transit spectra to simulate.")
    ] = 5000,
) -> None:
    """Calibrate on synthetic rocks, and compare models on simulated planets."""
    from retrieval.report.demo import FILES, PLANETS, planets_demo, rocks_demo
    from retrieval.support.outputs import check_folder

    check_folder(out, FILES)
    echo("Training the CNN and PLS on synthetic emission spectra of rocks.")
    scores = rocks_demo(out, label_noise, epochs)
    echo("\nOn synthetic rocks that took no part in training (wt%):")
    print_table(scores)
    echo(f"Comparing models on {spectra:,} simulated transit spectra.")
    ranking = planets_demo(out / PLANETS, spectra)
    echo("\nMean absolute errors on planets that took no part in training (K, dex):")
    print_table(ranking)
    echo(f"Open {out / 'report.html'} and {out / PLANETS / 'report.html'}.")
    echo("The tables and the model of the rocks are beside them.")
