"""What a posterior says of the planet between and beneath the data: spectra, gases and profiles."""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from fdiv.compiling import map_blocks, quick_jit
from retrieval.transit.forward.components import Values
from retrieval.transit.forward.extinction import ABSENT_DEX
from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.retrieving.posterior import Posterior

BANDS = {"low95": 0.025, "low68": 0.16, "median": 0.5, "high68": 0.84, "high95": 0.975}
_SAMPLES, _BLOCK = 400, 20


class Interpretation(NamedTuple):
    """Tables for figures. Depths are fractions, and ``BANDS`` names the columns of each range.

    Attributes:
        fitted: the data's bins, depths without their offsets, and errors, with the model there.
        fine: the model at the opacities' resolution, for each ``limb``.
        contributions: the best fit there, with ``all`` gases, with ``none``, and with each alone.
        profile: the temperature in K against ``pressure_bar``, for each ``limb``.
        probed: for each wavelength, the ``pressure_bar`` at which the best fit turns opaque.
    """

    fitted: pd.DataFrame
    fine: pd.DataFrame
    contributions: pd.DataFrame
    profile: pd.DataFrame
    probed: pd.DataFrame

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        bins, model = posterior.problem.setup.finest_model()
        found, gases = posterior.found, model.gases
        # The samples come first. Then the best fit follows with all gases, none, and each alone.
        thinned = np.linspace(0, len(found.cdf) - 1, _SAMPLES).astype(int)
        present = np.vstack(
            [np.ones((_SAMPLES + 1, len(gases))), np.eye(len(gases) + 1, len(gases), -1)]
        )
        rows = np.append(thinned, [found.log_likelihood.argmax()] * (len(gases) + 2))
        values = {name: np.asarray(found.parameters[name])[rows] for name in model.parameters}
        errors = np.where(present, 0, ABSENT_DEX).astype("f4")[..., None]
        depths, temperatures, log_pressures = map_blocks(
            partial(quick_jit(_views), model), (values, errors), _BLOCK
        )
        depths, log_pressures = (
            part @ np.asarray(model.binning) for part in (depths, log_pressures)
        )

        limbs, places = (
            model.composition.terminator.names,
            pd.DataFrame({"wavelength_um": bins.centres}),
        )
        sides = list(enumerate(limbs))
        levels = pd.DataFrame({"pressure_bar": 10**model.rays.log_pressures})
        fine = places.assign(width_um=bins.widths)
        spectra = [fine.assign(limb=name, **_bands(depths[:_SAMPLES, n])) for n, name in sides]
        profiles = [
            levels.assign(limb=name, **_bands(temperatures[:_SAMPLES, n])) for n, name in sides
        ]
        alone = dict(zip(("all", "none", *gases), depths[_SAMPLES:].mean(1), strict=True))
        data = posterior.problem.binned.frame().assign(depth=posterior.aligned)
        return cls(
            data.assign(**_bands(posterior.spectra)),
            pd.concat(spectra, ignore_index=True),
            places.assign(**alone),
            pd.concat(profiles, ignore_index=True),
            places.assign(pressure_bar=10 ** log_pressures[_SAMPLES].mean(0)),
        )


def _bands(samples: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(BANDS, np.quantile(samples, list(BANDS.values()), axis=0), strict=True))


def _views(model: ForwardModel, rows: tuple[Values, Array]) -> tuple[Array, Array, Array]:
    """For each row and each side of the limb: depths, temperatures and opaque log pressures."""

    def view(values: Values, errors: Array) -> tuple[Array, Array, Array]:
        sides = model.composition.terminator.sides(model.composition.checked(values))
        stacked = jax.tree.map(lambda *own: jnp.stack(own), *sides)
        air, blocked, _ = jax.vmap(model.blocked, (0, None))(stacked, errors)
        bottom, above = model.rays.log_pressures[:2]
        opaque = bottom + (above - bottom) * blocked.sum(1)
        return model.sliced(values, errors).depth, air.temperature, opaque

    return jax.vmap(view)(*rows)
