"""Matching columns: by the name that is asked for, or by the role that a name describes."""

import re
from collections.abc import Sequence

from retrieval.axes import unit_in, unit_named
from retrieval.support.names import find_name, plain, snake_case

ERROR = r"(e|err|unc|uncertainty|uncertainties|sig|sigma|std|noise|sd)"
_WAVENUMBER = r"(wave ?num(ber)?s?|wn|wno|wngrid)"
_WAVE = rf"(wave(len(gth)?)?s?|wav|wl|wlen|wlgrid|wv|wvl|lambda|lam|λ|centralwavelng|{_WAVENUMBER})"
_WIDTH = r"(width|wdth|wid|size|bandwidth|bins?|delta|d|dwave|dwl|dlambda|binwidth|binsize)"
# These are tried in order, on a name's words.
BIN_ROLES = {
    "wavelength": rf"((central|cent(re|er)|mean|mid) )?{_WAVE}( (cent(re|er)|mid|mean|cen))?"
    rf"|({_WAVE} )?bin cent(re|er)",
    "low": rf"({_WAVE}|bin) ?(low(er)?|lo|min|start|blue)( edge)?|(low(er)?|min) {_WAVE}",
    "high": rf"({_WAVE}|bin) ?(high|hi|upper|max|end|stop|red)( edge)?|(upper|max) {_WAVE}",
    "half_width": rf"({_WAVE} )?(bin )?(half ?(bin )?width|hwidth|half bin)"
    rf"|{_WAVE} ?{ERROR}|{ERROR} {_WAVE}|x err",
    "full_width": rf"({_WAVE} )?(bin )?full ?width",
    "width": rf"({_WAVE} )?(bin )?{_WIDTH}( {_WAVE})?",
}


def find_column(header: Sequence[str], name: str, source: str) -> int:
    """The position of the exact name, or else of the only one that differs in case or spacing."""
    alike = [other for other in header if snake_case(other) == snake_case(name)]
    spelled = alike[0] if len(alike) == 1 else find_name(name, header, f"column of {source}")
    return header.index(spelled)


def words(name: str) -> str:
    """A name in lower case, without its units or any punctuation."""
    text = re.sub(r"\[.*\]|\(.*\)|1[ _-]?(?=sigma)|cm\^?-1|1/cm", " ", name.casefold()).strip()
    text = re.sub(r"-$|-ve\b", " minus", re.sub(r"\+$|\+ve\b", " plus", text))
    parts = re.findall(r"[^\W_]+", re.sub(r"err(ors?|s)?", " err ", text))
    others = ("ppm", "ppt", "percent", "pct", "aa", "mm")
    return " ".join(part for part in parts if not unit_named(part) and part not in others)


def axis_unit_in(name: str) -> str:
    """The unit that a column's name states, perhaps in LaTeX, or that a wavenumber implies."""
    name = re.sub(r"[${}]", "", name).replace("\\mu", "µ").replace("\\AA", "Å")
    is_inverse = re.search(rf"\b({_WAVENUMBER}|raman ?shift)\b", words(name))
    return unit_in(re.sub(r"(?<!1)/|\.$", " ", plain(name))) or ("cm-1" if is_inverse else "")


def role_of(name: str, roles: dict[str, str] = BIN_ROLES) -> str:
    """The first role whose pattern fits the name's :func:`words`, or ""."""
    text = words(name)
    return next((role for role, pattern in roles.items() if re.fullmatch(pattern, text)), "")
