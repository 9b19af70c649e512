"""Synthetic emission-line spectra of rocks, for demonstrations and tests.

Line positions and level energies are roughly those of the real elements. Strengths and the plasma
are invented, so a model trained on these spectra says nothing about real ones.
"""

import numpy as np
import pandas as pd

from retrieval.axes import Axis
from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.tables import Table

# Each oxide's lines: (wavelength in nm, upper level in eV, strength per wt%).
_LINES = {
    "SiO2": [(251.6, 4.9, 0.03), (288.2, 5.1, 0.04), (390.6, 5.1, 0.012), (634.7, 10.1, 0.006)],
    "TiO2": [(323.5, 3.9, 0.3), (334.9, 3.7, 0.5), (336.1, 3.7, 0.35), (498.2, 3.3, 0.12)],
    "Al2O3": [(309.3, 4.0, 0.06), (394.4, 3.1, 0.05), (396.2, 3.1, 0.1), (704.2, 13.1, 0.006)],
    "FeOT": [(259.9, 4.8, 0.09), (274.9, 5.5, 0.1), (404.6, 4.5, 0.04), (438.4, 4.3, 0.04)],
    "MgO": [(279.6, 4.4, 0.6), (280.3, 4.4, 0.3), (285.2, 4.3, 0.12), (518.4, 5.1, 0.04)],
    "CaO": [(317.9, 7.0, 0.12), (393.4, 3.2, 0.7), (396.8, 3.1, 0.4), (422.7, 2.9, 0.12)],
    "Na2O": [(589.0, 2.1, 0.7), (589.6, 2.1, 0.35), (819.5, 3.6, 0.08)],
    "K2O": [(766.5, 1.6, 0.4), (769.9, 1.6, 0.2)],
    "MnO": [(257.6, 4.8, 0.5), (259.4, 4.8, 0.4), (293.9, 5.4, 0.2), (403.1, 3.1, 0.3)],
}
OXIDES = tuple(_LINES)[:-1]  # those of synthetic_rocks
# Round compositions in wt%, in the order of OXIDES, which the rocks mix.
_END_MEMBERS = np.array(
    [
        [49, 2.5, 14, 12, 8, 11, 2.5, 0.6],  # basalt
        [73, 0.3, 14, 2, 0.5, 1.5, 3.5, 5],  # granite
        [44, 0.2, 3, 9, 40, 3, 0.3, 0.1],  # peridotite
        [50, 0.2, 29, 1.5, 1, 14, 3.5, 0.3],  # anorthosite
        [57, 0.8, 20, 5, 1, 2.5, 8, 5.5],  # phonolite
    ]
)
_PLASMA_EV = 0.9


def synthetic_rocks(
    rocks: int = 300,
    *,
    replicates: int = 1,
    channels: int = 1500,
    label_noise: float = 0.0,
    seed: int = 0,
) -> Table:
    """Synthetic spectra from 240 to 850 nm, labelled with eight oxides in wt%.

    Three matrix effects keep a line from being proportional to its element: the plasma's
    temperature and the ablated mass depend on the whole rock, and strong lines absorb themselves.

    Args:
        rocks: the number of compositions, each with a name in the column ``sample``.
        replicates: spectra of each, which differ in laser energy, temperature and noise.
        channels: the length of a spectrum.
        label_noise: the error of each rock's labels, as a share of each oxide's standard
            deviation. It leaves the spectra as they are, so 0 gives the true labels.
        seed: the same seed gives the same table.

    Example:
        >>> print(synthetic_rocks(10, replicates=2, channels=500).spectra.shape)
        (20, 500)
    """
    if min(rocks, replicates) < 1 or channels < 3 or not label_noise >= 0:
        raise InputError("Ask for at least 1 rock, 1 replicate, 3 channels and no negative noise.")
    random = np.random.default_rng(seed)
    mixtures = random.dirichlet(np.full(len(_END_MEMBERS), 0.4), rocks) @ _END_MEMBERS
    compositions = mixtures * random.lognormal(0, 0.15, mixtures.shape)
    compositions *= 100 / compositions.sum(1, keepdims=True)
    axis = Axis(np.linspace(240, 850, channels).round(3), "nm")
    spectra = emission_spectra(np.repeat(compositions, replicates, axis=0), axis, random)
    columns = _noisy(pd.DataFrame(compositions, columns=OXIDES), label_noise, random)
    columns.insert(0, "sample", [f"synthetic-{number + 1:04d}" for number in range(rocks)])
    columns = columns.loc[columns.index.repeat(replicates)]
    return Table.from_arrays(spectra, axis.centres, columns, unit="nm", source="synthetic rocks")


def synthetic_standards(
    compositions: pd.DataFrame, axis: Axis, *, label_noise: float = 0.0, seed: int = 0
) -> Table:
    """A synthetic spectrum for each of your own compositions, on any axis in nm.

    Args:
        compositions: in wt%, a column for each of ``OXIDES`` and perhaps MnO. Other columns are
            passed on. An unknown amount stays unknown, and emits nothing.
        axis: such as :meth:`retrieval.instruments.Instrument.axis` gives.
        label_noise: see :func:`synthetic_rocks`.
        seed: likewise.
    """
    if missing := [name for name in OXIDES if name not in compositions]:
        raise InputError(f"The compositions lack {listing(missing)}.")
    random, amounts = np.random.default_rng(seed), compositions.filter(list(_LINES))
    spectra = emission_spectra(amounts.fillna(0).to_numpy(float), axis, random)
    columns = compositions.assign(**_noisy(amounts, label_noise, random))
    return Table.from_arrays(spectra, axis.centres, columns, unit="nm", source="synthetic spectra")


def _noisy(amounts: pd.DataFrame, noise: float, random: np.random.Generator) -> pd.DataFrame:
    errors = noise * np.nanstd(amounts, 0) * random.normal(size=amounts.shape)
    return (amounts + errors).clip(0).round(3)


def emission_spectra(
    compositions: np.ndarray, axis: Axis, random: np.random.Generator
) -> np.ndarray:
    """wt% of ``OXIDES``, and then perhaps of MnO -> (rows, channels) counts on an axis in nm."""
    amount = dict(zip(_LINES, compositions.T, strict=False))
    lines = [_LINES[name] for name in amount]
    oxide = np.repeat(np.arange(len(lines)), list(map(len, lines)))
    centre, energy, strength = np.concatenate(lines).T
    rows = len(compositions)
    # Alkalis ionise easily and cool the plasma; dark, iron-rich rocks absorb more of the laser.
    cooling = 0.012 * (amount["Na2O"] + amount["K2O"] - 5) - 0.002 * (amount["SiO2"] - 55)
    temperature = _PLASMA_EV * np.exp(-cooling) * random.lognormal(0, 0.02, rows)
    ablated = (1 + 0.03 * amount["FeOT"]) * random.lognormal(0, 0.12, rows)
    excitation = np.exp(-(energy - 4) * (1 / temperature[:, None] - 1 / _PLASMA_EV))
    depth = compositions[:, oxide] * strength * excitation * ablated[:, None]
    emitted = 2.5 * -np.expm1(-depth / 2.5)
    width = np.maximum(0.25, 1.2 * axis.widths())
    profiles = 1 / (1 + ((axis.centres - centre[:, None]) / width) ** 2) ** 2
    continuum = (
        0.06 * (ablated * temperature**2)[:, None] * np.exp(-((axis.centres / 250 - 2) ** 2))
    )
    return random.poisson(2000 * (emitted @ profiles + continuum + 0.005)).astype(float)
