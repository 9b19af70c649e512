"""What a spectrum's values are, such as absorbance, and converting one kind to another."""

import re
from dataclasses import replace

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.names import plain
from retrieval.tables.table import Table

ABSORBANCE, KUBELKA_MUNK, INTENSITY = "absorbance", "Kubelka-Munk", "intensity"
REFLECTANCE, TRANSMITTANCE = "reflectance", "transmittance"
PERCENT = " (%)"
# These are tried in order, since log(1/R) is no reflectance.
_SPELLINGS = {
    ABSORBANCE: r"abs|absorban(ce|cia|z)|optical density|log(10)? ?\(?1/[rt]",
    KUBELKA_MUNK: r"kubelka\W?munk|k-m",
    REFLECTANCE: r"r[eé]fl(ect(ance|ancia|ion|ivity)?|exion)?|% ?r|r ?\(?%|tgt\./ref",
    TRANSMITTANCE: r"transmi(ttance|tancia|ssion)|% ?tr?|t ?\(?%",
    INTENSITY: r"intens(ity)?|counts?|cnt|cps|(ir)?radiance|single beam|emission",
}
# A ratio of zero or less is noise, and has no logarithm.
_LEAST_RATIO = 1e-4


def ordinate_in(text: str) -> str:
    """The kind that a name such as "Reflectance [%]" states, or ""."""
    text = plain(text)
    for kind, pattern in _SPELLINGS.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", text):
            is_percent = kind in (REFLECTANCE, TRANSMITTANCE) and re.search("%|percent", text)
            return kind + PERCENT if is_percent else kind
    return ""


def with_ordinate(table: Table, stated: str) -> Table:
    """With the kind that its file states, unless the values cannot be of that kind."""
    if not stated:
        return table
    kind, ordinate = stated.removesuffix(PERCENT), stated
    median, quartile = np.quantile(table.spectra[:: len(table) // 100 + 1], [0.5, 0.75])
    if kind in (REFLECTANCE, TRANSMITTANCE):
        # Few formats say whether a ratio is in percent.
        ordinate = INTENSITY if median > 300 else kind + PERCENT if quartile > 1.5 else stated
    elif kind == ABSORBANCE and median > 10:
        ordinate = ""
    note = f"Values: {ordinate or 'unknown'}"
    if not ordinate.startswith(kind):
        note += f", since a median of {median:,.0f} cannot be the {stated} that the file states"
    return replace(table, ordinate=ordinate, notes=(*table.notes, note))


def with_ordinate_column(table: Table) -> Table:
    """With the kind that a column ``ordinate`` states, as in the tables that we write."""
    name = next((name for name in table.columns if plain(name) == "ordinate"), None)
    if name is None:
        return table
    kinds = set(map(ordinate_in, table.columns[name].astype(str).fillna("").unique()))
    if len(kinds) > 1:
        raise InputError(f"{table.source}: the column '{name}' must name one kind in every row.")
    if not (kind := kinds.pop()):
        return table
    return with_ordinate(replace(table, columns=table.columns.drop(columns=name)), kind)


def in_ordinate(table: Table, ordinate: str, other: str = "the model") -> Table:
    """The table converted to the kind that ``other`` has. If either is unknown, it is unchanged.

    Raises:
        InputError: if one kind does not follow from the other.
    """
    if not (table.ordinate and ordinate) or table.ordinate == ordinate:
        return table
    kinds = {name.removesuffix(PERCENT) for name in (table.ordinate, ordinate)}
    if INTENSITY in kinds or (TRANSMITTANCE in kinds and kinds & {REFLECTANCE, KUBELKA_MUNK}):
        raise InputError(
            f"{table.source} holds {table.ordinate}, but {other} has {ordinate}, and one does not "
            f"follow from the other. Export the spectra as {ordinate}."
        )
    ratio, note = _as_ratio(table.spectra, table.ordinate), f"{table.ordinate} to {ordinate}"
    if ordinate in (ABSORBANCE, KUBELKA_MUNK):
        if (ratio < _LEAST_RATIO).any():
            note += f", taking ratios below {_LEAST_RATIO:g} as that"
        ratio = ratio.clip(_LEAST_RATIO)
        spectra = -np.log10(ratio) if ordinate == ABSORBANCE else (1 - ratio) ** 2 / (2 * ratio)
    else:
        spectra = 100 * ratio if ordinate.endswith(PERCENT) else ratio
    notes = (*table.notes, f"Converted {note}.")
    return replace(table, spectra=spectra, ordinate=ordinate, notes=notes)


def _as_ratio(values: np.ndarray, ordinate: str) -> np.ndarray:
    """The fraction of the light that is reflected or transmitted."""
    if ordinate == ABSORBANCE:
        return 10 ** -values.clip(-10)
    if ordinate == KUBELKA_MUNK:
        values = values.clip(0)
        return 1 / (1 + values + np.sqrt(values**2 + 2 * values))
    return values / 100 if ordinate.endswith(PERCENT) else values
