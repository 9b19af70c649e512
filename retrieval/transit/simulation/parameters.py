"""Atmospheres to simulate: drawn at random, or listed in a file."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.names import listing, snake_case, split_names
from retrieval.tables.sheets import Sheet
from retrieval.tables.table import keys
from retrieval.transit.forward.components import Parameter
from retrieval.transit.forward.composition import Composition
from retrieval.transit.forward.priors import LogUniform, Uniform
from retrieval.transit.gases import PAPER_RANGES, formula_in
from retrieval.transit.simulation.planets import refuse_earth_units, require_columns, systems_in

Ranges = Mapping[str, tuple[float, float]]

_OTHER_GAS_RANGE = (-9, -4)


def gas_ranges(gases: str | Sequence[str] | Ranges | None) -> Ranges:
    """Each gas's range of log10 mixing ratios, from a mapping or names like "H2O,SO2:-8:-5"."""
    if gases is None:
        return PAPER_RANGES
    if not isinstance(gases, Mapping):
        gases = dict(map(_gas_range, split_names(gases)))
    for gas, (low, high) in gases.items():
        if not -np.inf < low <= high:
            raise InputError(
                f"The range of {gas} must run from low to high, not {low:g} to {high:g}."
            )
    if sum(10.0 ** min(high, 0) for _, high in gases.values()) >= 1:
        raise InputError("The gases could add up to 1 or more. Their ranges are log10, like -9:-3.")
    return gases


def _gas_range(text: str) -> tuple[str, tuple[float, float]]:
    gas, *limits = text.split(":")
    if not limits:
        return gas, PAPER_RANGES.get(gas.upper(), _OTHER_GAS_RANGE)
    try:
        low, high = map(float, limits)
    except ValueError:
        raise InputError(f"Give a gas as H2O or as H2O:-9:-3, not '{text}'.") from None
    return gas, (low, high)


def ranges_of(parameters: Iterable[Parameter]) -> Ranges:
    """The range that each is drawn from: the one that it declares, or else its prior's."""
    ranges = {}
    for one in parameters:
        if one.simulated is not None:
            ranges[one.name] = one.simulated
        elif isinstance(one.prior, Uniform | LogUniform):
            ranges[one.name] = one.prior.low, one.prior.high
    return ranges


def draw(
    planets: pd.DataFrame, ranges: Ranges, count: int, random: np.random.Generator
) -> pd.DataFrame:
    """Rows of a planet picked at random, with each named parameter uniform in its range."""
    rows = planets.iloc[random.integers(len(planets), size=count)].reset_index(drop=True)
    return rows.assign(
        **{name: random.uniform(*span, count).round(6) for name, span in ranges.items()}
    )


def gases_in(sheet: Sheet, gasless: Composition) -> list[str]:
    """Those with a column such as log_H2O, which no other component of the model declares."""
    taken = set(map(snake_case, gasless.declared))
    names = [name for name in sheet.header if snake_case(name) not in taken]
    return [name[4:] for name in names if snake_case(name).startswith("log_")]


def parameters_in(
    sheet: Sheet, planets: pd.DataFrame | None, model: Composition
) -> tuple[pd.DataFrame, list[str]]:
    """A sheet's rows as parameters, and the names of the columns that are none.

    Whatever of the system the sheet lacks is looked up in ``planets``, by the column ``planet``.
    """
    rows = systems_in(sheet)
    if planets is not None:
        require_columns(sheet, rows, ["planet"])
        known = planets.set_axis(keys(planets["planet"]))
        wanted = keys(rows["planet"])
        if (absent := ~np.isin(wanted, known.index)).any():
            row = int(absent.argmax())
            raise InputError(
                f"{sheet.place(row)}: '{rows['planet'][row]}' is not among the planets."
            )
        listed = known[~known.index.duplicated()].loc[wanted].reset_index(drop=True)
        rows = listed.assign(**rows)
    declared, others = {snake_case(name): name for name in model.declared}, []
    for name in sheet.header:
        if (key := snake_case(name)) in declared:
            rows[declared[key]] = sheet.numbers(name)
        elif len(name) > 1 and formula_in(name) == name:
            raise InputError(f"{sheet.source}: give {name} as log_{name}, its log10 mixing ratio.")
        elif key not in rows and not re.match(r"\d|$", name):
            others.append(name)
    require_columns(sheet, rows, model.required)
    refuse_earth_units(sheet, rows)
    for aerosol in model.aerosols:
        given = [one.name for one in aerosol.declare(model.domain) if one.name in rows]
        if given and (needed := model.lacking(aerosol, rows)):
            raise InputError(
                f"{sheet.source} has {given[0]}, which means nothing without {listing(needed)}."
            )
    if (blank := rows.isna()).any(axis=None):
        row = int(blank.any(axis=1).argmax())
        names = rows.columns[blank.iloc[row]]
        gases = {name for name, parameter in model.declared.items() if parameter.gas}
        hint = " For an absent gas, enter -30." if gases & set(names) else ""
        raise InputError(f"{sheet.place(row)}: {listing(names)} is blank.{hint}")
    return rows, others
