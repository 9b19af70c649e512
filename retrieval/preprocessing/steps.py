"""What a preprocessing step is, and how steps are chained and stored."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from retrieval.axes import Axis
from retrieval.support.errors import InputError

_KINDS: dict[str, type["Step"]] = {}


class Step:
    """An operation on (rows, channels) spectra. A new one is a frozen dataclass derived from this.

    Its fields are its settings and its fitted state, as numbers, text or arrays. They and the
    name of its class are all that a model file holds of it.
    """

    description: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if _KINDS.get(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"There is a step named {cls.__name__} already. Rename this one.")
        _KINDS[cls.__name__] = cls

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        """(rows, features). Each row's result depends on that row alone."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.description or type(self).__name__

    def fit(self, spectra: np.ndarray, axis: Axis) -> Self:
        """A copy with whatever state it learns from the training spectra."""
        return self

    def axis_after(self, axis: Axis) -> Axis:
        """The axis of its result."""
        return axis


def check_whole(value: object, what: str, least: int, most: int) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{what} must be a whole number from {least} to {most}, not {value}.")


@dataclass(frozen=True, eq=False)
class Chain:
    """Steps in turn, under a short name. Without an axis, the channels are numbered."""

    name: str
    steps: tuple[Step, ...] = ()

    def __call__(self, spectra: np.ndarray, axis: Axis | None = None) -> np.ndarray:
        axis = axis or Axis(np.arange(spectra.shape[1]))
        for step in self.steps:
            spectra, axis = step(spectra, axis), step.axis_after(axis)
        return spectra

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps)) or "spectra as given"

    def then(self, step: Step) -> Self:
        return replace(self, name=f"{self.name}, {step}", steps=(*self.steps, step))

    def after(self, earlier: "Chain") -> Self:
        name = f"{earlier.name}+{self.name}" if earlier.steps else self.name
        return replace(self, name=name, steps=(*earlier.steps, *self.steps))

    def axis_after(self, axis: Axis) -> Axis:
        for step in self.steps:
            axis = step.axis_after(axis)
        return axis

    def fit(self, spectra: np.ndarray, axis: Axis | None = None) -> Self:
        """Fit each step to what the earlier ones make of the training spectra."""
        axis = axis or Axis(np.arange(spectra.shape[1]))
        fitted: list[Step] = []
        for step in self.steps:
            if fitted:
                spectra, axis = fitted[-1](spectra, axis), fitted[-1].axis_after(axis)
            fitted.append(step.fit(spectra, axis))
        return replace(self, steps=tuple(fitted))

    def document(self) -> dict[str, Any]:
        return {"name": self.name, "steps": [[type(s).__name__, vars(s)] for s in self.steps]}

    @classmethod
    def restore(cls, document: dict[str, Any]) -> Self:
        if unknown := [kind for kind, _ in document["steps"] if kind not in _KINDS]:
            raise InputError(
                f"The model needs the preprocessing step {unknown[0]}. Import the module that "
                "defines it, or upgrade spectral-retrieval."
            )
        steps = (_KINDS[kind](**fields) for kind, fields in document["steps"])
        return cls(document["name"], tuple(steps))


@dataclass(frozen=True, eq=False)
class SideBySide(Step):
    """The features of several fitted chains in turn. It holds their documents."""

    chains: list[dict[str, Any]]

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return np.hstack([Chain.restore(chain)(spectra, axis) for chain in self.chains])

    def axis_after(self, axis: Axis) -> Axis:
        count = sum(len(Chain.restore(chain).axis_after(axis)) for chain in self.chains)
        return Axis(np.arange(count))
