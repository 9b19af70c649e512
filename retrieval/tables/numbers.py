"""Numbers as people write them: either decimal mark, thousands separators, blanks."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.support.errors import InputError

TEXT = pa.large_string()
MISSING = ("", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "\u2013", "\u2014")
_EXPONENT = r"([eE][+-]?\d+)?"
NUMBER = rf"[+-]?(\d+[.,]?\d*|[.,]\d+){_EXPONENT}"
_PLAIN = rf"^[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}$"
_OTHER_MARK = {".": ",", ",": "."}


def _grouped(mark: str) -> str:
    """The pattern of an integer with this mark between its thousands."""
    return rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def _count(cells: pa.Array, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, f"^{pattern}$")).as_py() or 0


def decimal_mark(cells: pa.Array) -> str | None:
    """The decimal mark that the cells prove. None if they disagree, or all are like 1,234."""
    # An odd step visits more of the columns.
    cells = cells[:: max(1, len(cells) // 20_000) | 1]
    proofs = {
        mark: _count(cells, rf"([+-]?\d*|{_grouped(other)})[{mark}]\d+{_EXPONENT} ?%?")
        - _count(cells, rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}} ?%?")
        + _count(cells, rf"{_grouped(other)}[{other}]\d{{3}}")
        for mark, other in _OTHER_MARK.items()
    }
    # A few cells, such as a sample named 1.2, do not outvote a whole table.
    return next((m for m, other in _OTHER_MARK.items() if proofs[m] > 20 * proofs[other]), None)


def to_numbers(cells: pa.Array, mark: str | None, place: Callable[[int], str]) -> np.ndarray:
    """Cells as floats, with NaN for the missing.

    Args:
        cells: trimmed text, or numbers already.
        mark: the file's decimal mark, for cells that don't prove their own.
        place: says where the cell with an index is, for errors.
    """
    if mark != "," or cells.type != TEXT:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return _finite(cells.cast(pa.float64(), safe=False), place)
    cells = cells.cast(TEXT)
    text = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)
    text = decimal_points(text, mark, place)
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, r"[\pZ'\x{2019}](\d{3})|\pZ?%$", r"\1")
    if (wrong := pc.index(pc.match_substring_regex(text, _PLAIN), False).as_py()) >= 0:
        value = cells[wrong].as_py()
        raise InputError(
            f"{place(wrong)}: '{value[:40]}' is not a number. Replace it with one, or if it is a "
            "label that is unknown, leave it blank."
        )
    values = _finite(text.cast(pa.float64()), place)
    is_percent = np.array(pc.ends_with(cells, "%").fill_null(False))
    could_be_fraction = ~is_percent & (values != 0) & (np.abs(values) <= 1)
    if is_percent.any() and could_be_fraction.any():
        bare, percent = int(could_be_fraction.argmax()), cells[int(is_percent.argmax())]
        raise InputError(
            f"{place(bare)}: '{cells[bare]}' stands among percentages such as '{percent}', and may "
            "be a fraction. Write them all in one way."
        )
    return values


def decimal_points(cells: pa.Array, mark: str | None, place: Callable[[int], str]) -> pa.Array:
    """The numbers among these cells with decimal points, and no points or commas for thousands."""
    if (mark := decimal_mark(cells) or mark) is None:
        ambiguous = pc.match_substring_regex(cells, rf"^{_grouped(',')} ?%?$")
        if (first := pc.index(ambiguous, True).as_py()) >= 0:
            raise InputError(
                f"{place(first)}: the comma in '{cells[first]}' may mark decimals or thousands. "
                "Save the file with decimal points and no thousands separators."
            )
    else:
        other = _OTHER_MARK[mark]
        grouped = pc.match_substring_regex(cells, rf"^{_grouped(other)}([{mark}]\d*)? ?%?$")
        cells = pc.if_else(grouped, pc.replace_substring(cells, other, ""), cells)
    return pc.replace_substring_regex(cells, r"^([^\pL,]*),(\d*([eE][+-]?\d+)?\pZ?%?)$", r"\1.\2")


def _finite(numbers: pa.Array, place: Callable[[int], str]) -> np.ndarray:
    values = numbers.to_numpy(zero_copy_only=False)
    # Beyond this, squares overflow.
    if (huge := np.abs(values) > 1e150).any():
        first = int(huge.argmax())
        raise InputError(f"{place(first)}: {values[first]:g} is infinite or too large to use.")
    return values
