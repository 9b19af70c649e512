"""The standards' spectra that a model keeps, to try other axes on and to be refitted with."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from retrieval.regressors.base import sample_rows

_MOST_VALUES, _MOST_ROWS, _FEW = 2**21, 2000, 16


@dataclass(frozen=True, eq=False)
class Examples:
    """(rows, channels) prepared spectra in float32, (rows, targets) labels, and (rows,) groups."""

    spectra: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Self:
        """All the rows, or a sample of them that takes 8 MB."""
        rows = sample_rows(labels, int(np.clip(_MOST_VALUES // spectra.shape[1], _FEW, _MOST_ROWS)))
        values = spectra[rows]
        # Beyond float32's range, the spectra are kept as they are.
        is_usual = 1e-30 < np.abs(values).max() < 1e30
        return cls(
            values.astype("f4") if is_usual else values, labels[rows], pd.factorize(groups[rows])[0]
        )

    def few(self) -> np.ndarray:
        return self.spectra[:: -(-len(self.spectra) // _FEW)].astype(float)
