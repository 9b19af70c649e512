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
    instrument: str,
    out: Annotated[Path, typer.Option()],
    url: str = archive.URL,
    runs: int | None = None,
    epochs: int | None = None,
    scheduler: str | None = None,
) -> None:
    targets, dropped = PROTOCOLS[find_name(instrument, list(PROTOCOLS), "instrument")]
    table = archive.download_database(instrument, out / "archive", url, dust_shots=DUST_SHOTS)
    print(*table.notes, f"Devices here: {jax.devices()}", sep="\n")
    found = retrieval.study(
        one_per_sample(table, targets, dropped),
        targets,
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
