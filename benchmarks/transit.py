"""The forward model beside TauREx on the same cross sections: agreement and speed."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.measuring import Case, Round, once, repeated

if TYPE_CHECKING:
    import pandas as pd

    from retrieval.transit import ForwardModel

_PEER_SPECTRA, _SLOPE = 5, 0.3


def _set_up(count: int, slope: float = 0.0) -> tuple["ForwardModel", "pd.DataFrame", Path]:
    """Our model, planets of the built-in population, and the folder of cross sections.

    With a ``slope`` of the abundances, the planets have temperature gradients too.
    """
    from benchmarks.line_forests import write_forests
    from benchmarks.sloping import SlopingChemistry
    from retrieval.transit import simulate

    folder = Path(tempfile.mkdtemp(dir=os.environ["RETRIEVAL_CACHE"]))
    write_forests(folder)
    components = ["gradient", SlopingChemistry(slope=slope)] if slope else []
    simulation = simulate(count, opacity=folder, paper=True, components=components)
    rows = simulation.rows(0)
    return simulation.model, rows.iloc[np.arange(count) % len(rows)], folder


def our_spectra(count: int, slope: float = 0.0) -> Round:
    model, rows, _ = _set_up(count, slope)
    if count == 1:
        return repeated(partial(model, rows.iloc[0].to_dict()), 200, id)
    return once(partial(model, rows), count)


def taurex_spectra(slope: float = 0.0) -> Round:
    from benchmarks.taurex_peer import taurex_model

    _, rows, folder = _set_up(_PEER_SPECTRA, slope)
    spectrum, planets = taurex_model(folder, slope), rows.to_dict("records")
    return once(lambda: list(map(spectrum, planets)), _PEER_SPECTRA)


def differences(slope: float, count: int = 100) -> np.ndarray:
    """(count, 2): each spectrum's rms and constant difference, over TauREx's feature amplitude."""
    from benchmarks.taurex_peer import taurex_model

    model, rows, folder = _set_up(count, slope)
    theirs = np.array(list(map(taurex_model(folder, slope), rows.to_dict("records"))))
    difference = (model(rows) - theirs) / np.ptp(theirs, axis=1, keepdims=True)
    return np.column_stack([difference.std(1), np.abs(difference.mean(1))])


def agreement() -> str:
    lines = []
    for name, slope in (("isothermal", 0.0), ("with profiles", _SLOPE)):
        found = differences(slope)
        (rms, constant), (worst_rms, worst_constant) = np.median(found, 0), found.max(0)
        lines.append(
            f"Against TauREx over {len(found)} planets, {name}, as shares of the amplitude: rms "
            f"{rms:.2%} (worst {worst_rms:.2%}), constant {constant:.2%} ({worst_constant:.2%})."
        )
    return "\n".join(lines)


def cases() -> list[Case]:
    return [
        Case("transit spectrum, 10,000 a call", partial(our_spectra, 10_000), taurex_spectra, 5),
        Case(
            "transit spectrum with profiles, 10,000 a call",
            partial(our_spectra, 10_000, _SLOPE),
            partial(taurex_spectra, _SLOPE),
            5,
        ),
        Case("transit spectrum, 1 a call", partial(our_spectra, 1), taurex_spectra, 5),
    ]
