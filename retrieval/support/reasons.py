"""Typed reasons: a code with its numbers, which becomes a sentence only for display."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple, Self


class Code(Enum):
    """The base of a set of codes. Each member's value is the template of its sentence.

    Decisions compare codes, and files store their names, so a template can be reworded freely.

    Example:
        >>> class Fault(Code):
        ...     TOO_HOT = "It is above {limit:g} K."
        >>> reason = Fault.TOO_HOT(limit=2000.0)
        >>> reason.code is Fault.TOO_HOT, str(reason)
        (True, 'It is above 2000 K.')
        >>> Fault.restore(reason.document()) == reason
        True
    """

    def __call__(self, **values: Any) -> "Reason":
        return Reason(self, values)

    @classmethod
    def restore(cls: type[Self], document: Mapping[str, Any]) -> "Reason":
        """From :meth:`Reason.document`."""
        return Reason(cls[document["code"]], dict(document["values"]))


class Reason(NamedTuple):
    """A code, and the numbers and names that fill in its template."""

    code: Code
    values: dict[str, Any]

    def __str__(self) -> str:
        return str(self.code.value.format(**self.values))

    def document(self) -> dict[str, Any]:
        """As plain values for a file, without any wording."""
        return {"code": self.code.name, "values": self.values}
