"""Does the divergence help? The pooled design on every real table, with clean and noisy labels.

python experiments/pooled_study.py FOLDER --out DIR

The design and the candidates were fixed before it was run, and so was this rule: the divergence is
on by default only if, with clean labels, its whole 95% interval is below zero. It resumes.
"""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from real_tables import TARGETS, read

from retrieval.studies import pooled_study

LABEL_NOISE = {"clean": 0.0, "noisy": 0.3}
# Each network's scheme and runs. The improved one's fits differ far less by chance.
NETWORKS = {"paper": ("L2", 4), "improved": ("raw", 2)}


def main(
    folder: Path,
    out: Annotated[Path, typer.Option(help="The folder to write in, or to resume from.")],
    quick: Annotated[bool, typer.Option("--quick", help="Two tables and one epoch.")] = False,
) -> None:
    """Write changes.csv and tests.csv, with a row for each network and kind of label."""
    names = ["gasoline", "tecator"] if quick else list(TARGETS)
    tables = {name: (read(folder, name), TARGETS[name]) for name in names}
    found = {}
    for network, (scheme, runs) in NETWORKS.items():
        for labels, noise in LABEL_NOISE.items():
            found[network, labels] = one = pooled_study(
                tables,
                network=network,
                label_noise=noise,
                scheme=scheme,
                runs=runs,
                epochs=1 if quick else None,
                out=out / f"{network}-{labels}",
                progress=False,
            )
            print(network, labels, one.tests.round(3).to_string(index=False), sep="\n", flush=True)
    for name in ("changes", "tests"):
        parts = {key: getattr(one, name) for key, one in found.items()}
        table = pd.concat(parts, names=["network", "labels", None]).reset_index([0, 1])
        table.round(4).to_csv(out / f"{name}.csv", index=False)


if __name__ == "__main__":
    typer.run(main)
