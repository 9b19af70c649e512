"""The table of Li, Klein et al.: download ChemCam or SuperCam, and run their whole protocol.

python experiments/libs_table.py chemcam --out DIR

It uses any accelerator that JAX finds, or a Dask cluster with --scheduler, and it resumes.
"""

from pathlib import Path
from typing import Annotated

import jax
import pandas as pd
import typer

import retrieval
from retrieval import Table
from retrieval.libs import archive
from retrieval.libs.synthetic import OXIDES
from retrieval.report.study import changes_table, rmse_table, verdict, write_study
from retrieval.support.names import find_name

# The paper's targets, and the first channels that it drops.
PROTOCOLS = {"chemcam": ([*OXIDES, "MnO"], 50), "supercam": (list(OXIDES), 0)}
DUST_SHOTS = 10


def one_per_sample(table: Table, targets: list[str], dropped: int) -> Table:
    samples = table.columns["sample"].to_numpy()
    spectra = pd.DataFrame(table.spectra[:, dropped:]).groupby(samples).mean()
    labels = pd.DataFrame(table.labels(targets), columns=targets).groupby(samples).first()
    return Table.from_arrays(spectra, table.axis.centres[dropped:], labels, unit="nm")


def main(
    instrument: Annotated[str, typer.Argument(help="chemcam or supercam.")],
    out: Annotated[Path, typer.Option(help="For the download and the study; it resumes.")],
    url: Annotated[str, typer.Option(help="The archive's address.")] = archive.URL,
    runs: Annotated[int | None, typer.Option(help="Default: the design's.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Default: the design's.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="36 short fits, not 1380.")] = False,
) -> None:
    """Download an instrument's laboratory spectra, and run the paper's whole study on them."""
    targets, dropped = PROTOCOLS[find_name(instrument, list(PROTOCOLS), "instrument")]
    table = archive.download_database(instrument, out / "archive", url, dust_shots=DUST_SHOTS)
    print(*table.notes, f"Devices here: {jax.devices()}", sep="\n")
    found = retrieval.study(
        one_per_sample(table, targets, dropped),
        targets,
        design="quick" if quick else "paper",
        runs=runs,
        epochs=epochs,
        out=out,
        instrument="none",
        scheduler=scheduler,
        announce=print,
    )
    write_study(found, out / "report.html")
    for frame in (rmse_table(found), changes_table(found)):
        print(frame.to_string(index=False))
    print(*found.notes, verdict(found), f"Wrote {out / 'report.html'}", sep="\n")


if __name__ == "__main__":
    try:
        typer.run(main)
    except retrieval.InputError as error:
        raise SystemExit(f"Error: {error}") from None
