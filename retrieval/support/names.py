"""Names as users type them: comparing, finding and listing them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from retrieval.support.errors import InputError


def plain(name: str) -> str:
    """A name without its letter case, unusual spaces or variant characters, such as subscripts."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\u2212", "-").casefold().split())


def snake_case(name: str) -> str:
    """:func:`plain`, for the product's own names, whose words users part in any way."""
    return re.sub(r"[ _-]+", "_", plain(name))


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more if texts else "none"


def split_names(names: str | Sequence[str]) -> list[str]:
    """From a list, or from "A,B"."""
    parts = names.split(",") if isinstance(names, str) else names
    return [part.strip() for part in parts if part.strip()]


def find_name(wanted: str, names: Sequence[str], what: str) -> str:
    """The name meant: the exact one, or else the only one that is :func:`plain` alike."""
    wanted, key = wanted.strip(), plain(wanted)
    matches = [name for name in names if name == wanted] or [
        name for name in names if plain(name) == key
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"More than one {what} is named '{wanted}': {listing(matches)}.")
    close = difflib.get_close_matches(wanted, names, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    raise InputError(f"No {what} is named '{wanted}'.{hint} The choices: {listing(names, 30)}.")
