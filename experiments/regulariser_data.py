"""The tables that the regulariser's experiments share."""

from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Option

from retrieval import Table
from retrieval.instruments import CHEMCAM
from retrieval.libs.synthetic import OXIDES, synthetic_standards

TARGETS = [*OXIDES, "MnO"]
# The labels' error, as a share of each oxide's standard deviation.
NOISE = {"none": 0.0, "moderate": 0.2, "heavy": 0.5}
CHANNELS = 1023

Data = Annotated[
    Path, Option(metavar="DIR", help="Holds libs/chemcam_compositions.csv, and tables/ of spectra.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write in, or to resume from.")]
Quick = Annotated[bool, Option("--quick", help="Few candidates, two runs and one epoch: a trial.")]


def synthetic(data: Path, noise: str, seed: int) -> Table:
    """Made-up spectra on ChemCam's ranges, for its calibration targets' distinct compositions."""
    compositions = pd.read_csv(data / "libs" / "chemcam_compositions.csv")[TARGETS]
    return synthetic_standards(
        compositions.drop_duplicates(), CHEMCAM.axis(CHANNELS), label_noise=NOISE[noise], seed=seed
    )
