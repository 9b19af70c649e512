"""Temperature profiles. Beyond the opacities' range of temperatures, their last values are held."""

from dataclasses import field
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.support import constants
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.tables.formats import read_sheet
from retrieval.transit.forward.components import (
    LOG_REFERENCE_PRESSURE,
    POSITIVE,
    Domain,
    Parameter,
    Profile,
    Values,
)
from retrieval.transit.forward.priors import Fixed, Uniform

TEMPERATURE = "temperature"
# In log10 bar. A gradient holds between these, and the air is isothermal beyond them.
_GRADIENT_RANGE = -6.0, 0.0
# In K. It keeps a steep profile's top possible.
_COLDEST = 50.0
_DEEPEST_BAR = 2e4
_PRESSURE_NAMES = [n + unit for n in ("pressure", "p") for unit in ("", "_bar", " (bar)", " [bar]")]
_TEMPERATURE_NAMES = [n + unit for n in ("temperature", "t") for unit in ("", "_K", " (K)", " [K]")]


def _temperature(domain: Domain, unit: str) -> Parameter:
    prior, bounds = Uniform(max(100.0, domain.coldest), domain.hottest), domain[:2]
    return Parameter(TEMPERATURE, unit, "temperature", prior, bounds=bounds, tabulated=True)


class Isothermal(Profile):
    def describe(self) -> str:
        return "isothermal"

    def declare(self, domain: Domain) -> list[Parameter]:
        return [_temperature(domain, "K")]

    def temperatures(self, values: Values, log_pressures: np.ndarray) -> Array:
        return jnp.full(len(log_pressures), values[TEMPERATURE])


class Gradient(Profile):
    """A power of the pressure from 1e-6 to 1 bar. Without its gradient, it is isothermal."""

    def describe(self) -> str:
        return "a temperature gradient"

    def declare(self, domain: Domain) -> list[Parameter]:
        name, unit, prior = "temperature_gradient", "d ln T / d ln P", Uniform(-0.04, 0.1)
        gradient = Parameter(name, unit, "gradient", prior, "both", (-0.3, 0.3), default=0.0)
        return [_temperature(domain, "K, at 1 mbar"), gradient]

    def temperatures(self, values: Values, log_pressures: np.ndarray) -> Array:
        depth = log_pressures.clip(*_GRADIENT_RANGE) - LOG_REFERENCE_PRESSURE
        return values[TEMPERATURE] * jnp.exp(np.log(10) * depth * values["temperature_gradient"])


class MadhusudhanSeager(Profile):
    r"""The three layers of Madhusudhan & Seager (2009), anchored at 1 mbar.

    With the top P_0 at 1e-7 bar, and isothermal above that and below P_3,

    .. math::
        T = T_0 + \Big(\frac{\ln P / P_0}{\alpha_1}\Big)^2 \text{ above } P_1, \quad
        T = T_2 + \Big(\frac{\ln P / P_2}{\alpha_2}\Big)^2 \text{ below it}

    There is an inversion if P_2 is deeper than P_1.
    """

    def describe(self) -> str:
        return "Madhusudhan and Seager's temperature profile"

    def declare(self, domain: Domain) -> list[Parameter]:
        slopes = [
            Parameter(f"alpha_{n}", "K^-1/2", f"alpha {n}", Uniform(0.3, 2.0), "both", POSITIVE)
            for n in (1, 2)
        ]
        ranges = {1: Uniform(-6.0, 0.0), 2: Uniform(-6.0, 0.0), 3: Uniform(-2.0, 1.0)}
        pressures = [
            Parameter(f"log_pressure_{n}", "log10 bar", f"log P{n}", prior, "both")
            for n, prior in ranges.items()
        ]
        return [_temperature(domain, "K, at 1 mbar"), *slopes, *pressures]

    def temperatures(self, values: Values, log_pressures: np.ndarray) -> Array:
        first, second, third = (values[f"log_pressure_{n}"] for n in (1, 2, 3))
        top, decade = -7.0, np.log(10)
        logs = jnp.clip(np.append(log_pressures, LOG_REFERENCE_PRESSURE), top, third)
        upper, lower = jnp.minimum(logs, first), jnp.maximum(logs, first)
        rise = (decade * (upper - top) / values["alpha_1"]) ** 2
        rise += (decade * (lower - second) / values["alpha_2"]) ** 2
        return jnp.maximum(values[TEMPERATURE] + rise[:-1] - rise[-1], _COLDEST)


class Guillot(Profile):
    r"""Equation 29 of Guillot (2010), for starlight that is shared over the whole planet.

    .. math::
        T^4 = \frac{3}{4} T_{int}^4 \Big(\frac{2}{3} + \tau\Big) + \frac{3}{4} T_{eq}^4
        \Big(\frac{2}{3} + \frac{1}{\gamma \sqrt{3}}
        + \Big(\frac{\gamma}{\sqrt{3}} - \frac{1}{\gamma \sqrt{3}}\Big)
        e^{-\gamma \tau \sqrt{3}}\Big)

    The optical depth is kappa P / g, and gamma is the visible opacity over the infrared one.
    """

    def describe(self) -> str:
        return "Guillot's temperature profile"

    def declare(self, domain: Domain) -> list[Parameter]:
        kappa = Parameter("log_kappa", "log10 cm^2/g", "log kappa", Uniform(-4.0, 1.0), "both")
        gamma = Parameter("log_gamma", "", "log gamma", Uniform(-2.0, 1.0), "both", (-6, 6))
        internal = Parameter(
            "internal_temperature", "K", "internal T", Fixed(100.0), bounds=(0, 1e4), default=100.0
        )
        return [
            _temperature(domain, "K, in equilibrium"),
            kappa._replace(bounds=(-12, 6), simulated=(-3, -1)),
            gamma._replace(simulated=(-1, 0.3)),
            internal,
        ]

    def temperatures(self, values: Values, log_pressures: np.ndarray) -> Array:
        jupiter = constants.GRAVITATIONAL_CONSTANT * constants.JUPITER_MASS
        jupiter /= constants.JUPITER_RADIUS**2
        inverse_gravity = values["planet_radius"] ** 2 / (jupiter * values["planet_mass"])
        # A bar is 1e5 Pa, and 1 cm^2/g is 0.1 m^2/kg.
        tau = 10 ** values["log_kappa"] * inverse_gravity * 10 ** (4 + log_pressures)
        slant = 3**0.5 * 10 ** values["log_gamma"]
        starlight = 2 / 3 - jnp.expm1(-slant * tau) / slant + slant / 3 * jnp.exp(-slant * tau)
        interior = (values["internal_temperature"] / values[TEMPERATURE]) ** 4 * (2 / 3 + tau)
        return values[TEMPERATURE] * (0.75 * (starlight + interior)) ** 0.25


class TabulatedProfile(Profile):
    """The user's own, which ``temperature`` scales. By default it is left as it is.

    Attributes:
        log_pressures: in log10 bar, ascending. Beyond them it is isothermal.
        kelvins: the temperature at each.
    """

    log_pressures: tuple[float, ...] = field(metadata={"static": True})
    kelvins: tuple[float, ...] = field(metadata={"static": True})

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """From a table with the columns ``pressure`` in bar and ``temperature`` in K."""
        sheet = read_sheet(path, [*_PRESSURE_NAMES, *_TEMPERATURE_NAMES])
        pressure, temperature = sheet.find(*_PRESSURE_NAMES), sheet.find(*_TEMPERATURE_NAMES)
        if not (pressure and temperature):
            raise InputError(
                f"{sheet.source} needs the columns pressure (bar) and temperature (K), but has "
                f"{listing(sheet.header)}."
            )
        bars, kelvins = sheet.numbers(pressure), sheet.numbers(temperature)
        if (unsound := ~((bars > 0) & (kelvins > 0) & np.isfinite(bars + kelvins))).any():
            place = sheet.place(int(unsound.argmax()))
            raise InputError(f"{place}: a pressure and a temperature must be positive numbers.")
        if bars.max() > _DEEPEST_BAR or bars.min() > 10**LOG_REFERENCE_PRESSURE:
            raise InputError(
                f"The pressures in {sheet.source} run from {bars.min():g} to {bars.max():g}. They "
                "must be in bar, and reach up to 0.001 bar. Are they in Pa?"
            )
        order = np.argsort(bars)
        return cls(tuple(np.log10(bars[order]).tolist()), tuple(kelvins[order].tolist()))

    def describe(self) -> str:
        return "a tabulated temperature profile"

    def declare(self, domain: Domain) -> list[Parameter]:
        own = float(self._at(LOG_REFERENCE_PRESSURE))
        return [_temperature(domain, "K, at 1 mbar")._replace(prior=Fixed(own), default=own)]

    def temperatures(self, values: Values, log_pressures: np.ndarray) -> Array:
        shape = self._at(log_pressures) / self._at(LOG_REFERENCE_PRESSURE)
        return values[TEMPERATURE] * jnp.asarray(shape)

    def _at(self, log_pressures: np.ndarray | float) -> np.ndarray | float:
        return np.interp(log_pressures, self.log_pressures, self.kelvins)
