"""What each column of an observation holds: from its name or, failing that, from its values."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.names import find_name, listing, split_names
from retrieval.tables.columns import BIN_ROLES, ERROR, axis_unit_in, role_of, words

_BELOW, _ABOVE = r"(neg|minus|low(er)?|lo|down|m|2)", r"(pos|plus|upp(er)?|up|high|hi|p|1)"
_RATIO = r"(?<![a-z])(r_?p(lanet)?[ _/]*r_?(s(tar)?|\*)|rp(?![a-z])|ror|radius[ _]ratio)|ratror"
_SQUARED = r"\)?\s*(\^|\*\*)\s*2|²|(rs|rp|ror)_?(2|sq)"
_EMISSION = (
    r"(?i)eclip[sd]|\becl_|emission|day[ _-]?side|bri(ghtness)?_?temp|f_?p\W*f_?[s*]|\bfp(\b|_)"
)
_FLUX_UNIT = r"(?i)jy\b|\berg|\bw\W*m\b|\bw\W*m\W?-?2"

# Eureka! numbers the planets of a system and the channels of a fit.
_EUREKA_NUMBER = r"_(pl|ch)\d+"
_SIDES = r"morning|evening|east|west|leading|trailing"
_LIMB = rf"(?i)[ _(]*(({_SIDES})([ _]?limb)?|limb[ _]?\w?)\)?|(?<![*^])[12](?=$|_value)"

_PATTERNS = BIN_ROLES | {
    "instrument": r"instrument( name)?|instrname|inst|offset group|dataset",
    "order": r"(spectral )?order|detector",
    "flag": r"quality|ignore|flag|mask|bad|pl trandeplim",
}
_DEPTH = r"((tr|trans?|transit|pl) ?)?(depths?|dep|trandep|d|dppm|td|spectrum|transmission|yval)"
ROLES = (*_PATTERNS, "depth", "ratio", "error", "error_low", "error_high", "skip")

# TauREx puts the width last; POSEIDON and petitRADTRANS put it second.
_LAYOUTS = [
    (*place, *values)
    for place in (["wavelength"], ["wavelength", "width"], ["low", "high"])
    for values in (["depth", "error"], ["depth", "error_low", "error_high"])
] + [("wavelength", "depth", "error", "width"), ("wavelength", "low", "high", "depth", "error")]


def says_emission(text: str) -> bool:
    return bool(re.search(_EMISSION, text) or re.search(_FLUX_UNIT, text))


def measure_in(text: str) -> str:
    """What a name says that it measures: "ratio" for Rp/Rs, "depth" for its square, or else ""."""
    lower = text.casefold()
    if not re.search(_RATIO, lower):
        return ""
    return "depth" if re.search(_SQUARED, lower) else "ratio"


def _role(name: str) -> tuple[str, str]:
    """A name's role, and for a depth or its error whether it says "depth", "ratio" or neither."""
    measure = measure_in(name)
    # A radius ratio has punctuation of its own, so it becomes a word before the name is split.
    bare = re.sub(rf"\[.*\]|(?<=rs)_?(2|sq)|{_EUREKA_NUMBER}", "", name.casefold())
    text = words(re.sub(rf"\(?({_RATIO})({_SQUARED})?", " depth ", bare))
    if re.fullmatch(rf"(pl )?({_DEPTH}|flux(?= |$))( depth| value)?", text) and text != "d":
        known = text.split()[0] != "flux" or measure
        return ("depth", measure or "depth") if known else ("flux", "")
    if role := role_of(text, _PATTERNS):
        return role, ""
    rest, is_error = re.subn(rf"\b{ERROR}\b", "", text)
    rest, below = re.subn(rf"\b{_BELOW}\b", "", rest)
    rest, above = re.subn(rf"\b{_ABOVE}\b", "", rest)
    rest = " ".join(rest.split())
    # What is left must name a depth, or nothing: a radius or a date has errors too.
    if is_error and re.fullmatch(rf"({_DEPTH}|y|tran(sit)?|flux)?( depth)?", rest):
        role = "error_low" if below else "error_high" if above else "error"
        return role, measure or ("depth" if rest else "")
    return "skip", ""


def roles_by_name(header: Sequence[str]) -> dict[str, list[int]]:
    """The columns that could play each role. Rp/Rs is used only where there is no depth."""
    roles = [(n, *_role(name)) for n, name in enumerate(header)]
    measures = {says for _, role, says in roles if role == "depth"}
    measure = "ratio" if measures == {"ratio"} else "depth"
    columns: dict[str, list[int]] = {}
    for number, role, says in roles:
        if role != "skip" and says in ("", measure):
            columns.setdefault(measure if role == "depth" else role, []).append(number)
    # petitRADTRANS calls a depth a flux.
    if (fluxes := columns.pop("flux", None)) and measure not in columns:
        columns["depth"] = fluxes
    lengths = [n for n in columns.get("wavelength", ()) if axis_unit_in(header[n]) != "cm-1"]
    return columns | {"wavelength": lengths} if lengths else columns


def limbs_in(header: Sequence[str]) -> list[int]:
    """The columns of depths, if one of them has a limb's name or number, as dppm2 has."""
    depths = [n for n, name in enumerate(header) if _role(re.sub(_LIMB, "", name))[0] == "depth"]
    return depths if any(re.search(_LIMB, header[n]) for n in depths) else []


def is_flux(name: str) -> bool:
    """Whether only the values can show that a column so named is a depth."""
    return _role(name)[0] == "flux"


def names_a_spectrum(header: Sequence[str]) -> bool:
    found = roles_by_name(header).keys()
    return "wavelength" in found or {"low", "high"} <= found


def is_complete(roles: Mapping[str, object]) -> bool:
    """Whether there are wavelengths, depths and errors."""
    needs = [
        (["wavelength"], ["low", "high"]),
        (["depth"], ["ratio"]),
        (["error"], ["error_low", "error_high"]),
    ]
    return all(any(roles.keys() >= set(way) for way in ways) for ways in needs)


def roles_as_given(given: str, count: int, source: str) -> dict[str, int]:
    """From the user's list of a role for each column."""
    names = [find_name(name, ROLES, "kind of column") for name in split_names(given)]
    roles = {name: number for number, name in enumerate(names) if name != "skip"}
    if len(names) > count or len(roles) + names.count("skip") < len(names):
        raise InputError(f"--columns must name each of the {count} columns of {source} once.")
    if not is_complete(roles):
        raise InputError("--columns needs a wavelength, a depth or ratio, and an error.")
    return roles


def roles_by_value(columns: Mapping[int, np.ndarray], source: str) -> dict[str, int]:
    """The one usual order of columns in which these numbers make sense."""
    layouts = [
        dict(zip(layout, columns, strict=True))
        for layout in _LAYOUTS
        if len(layout) == len(columns)
        and _is_plausible(dict(zip(layout, columns.values(), strict=True)))
    ]
    if len(layouts) != 1:
        ways = " or ".join(",".join(layout) for layout in layouts)
        problem = f"could be {ways}" if ways else "are in no usual order, or lack error bars"
        raise InputError(
            f"{source}: its {len(columns)} columns of numbers {problem}. Say what each holds with "
            f"--columns, as in wavelength,width,depth,error. The kinds: {listing(ROLES, 20)}."
        )
    return layouts[0]


def _is_plausible(columns: dict[str, np.ndarray]) -> bool:
    def typical(values: np.ndarray) -> float:
        return float(np.median(values)) if len(values) else np.nan

    whole = np.isfinite(list(columns.values())).all(0)
    columns = {role: values[whole] for role, values in columns.items()}
    depth, errors = columns["depth"], [np.abs(v) for r, v in columns.items() if "error" in r]
    level = typical(depth)
    noise = typical(errors[0])
    checks = [typical(np.abs(depth - level)) < 0.2 * level + 2 * noise, noise < 0.7 * level]
    checks.append(noise < 3 * typical(errors[-1]) < 9 * noise)
    centres = columns.get("wavelength", columns.get("low", depth))
    step = typical(np.diff(np.unique(centres)))
    if "low" in columns:
        checks.append(all(columns["high"] > columns["low"]))
        columns["width"] = columns["high"] - columns["low"]
    if "width" in columns:
        checks.append(0.15 * step < typical(columns["width"]) < 5 * step)
    return all(checks)
