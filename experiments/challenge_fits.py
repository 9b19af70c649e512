"""Best fits of the forward model to the Ariel challenge's spectra, which TauREx made.

python experiments/challenge_fits.py FOLDER [--opacity DIR]
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scripts import run

import retrieval
from retrieval.transit import ForwardModel


def best_fits(folder: Path, opacity: Path | None, planets: int | None) -> pd.DataFrame:
    """A row for each planet within the opacities' temperatures; ``residual`` is rms / amplitude."""
    model = ForwardModel.build(opacity=opacity)
    table = retrieval.read_table(folder)
    names = ["planet_radius", "planet_mass", "star_radius", "equilibrium_temperature"]
    systems = table.labels(names)
    coldest, hottest = np.asarray(model.temperatures)[[0, -1]]
    usable = (coldest <= systems[:, 3]) & (systems[:, 3] <= hottest) & (table.spectra < 1).all(1)

    @jax.jit
    def residuals(
        free: jax.Array, model: ForwardModel, system: jax.Array, depth: jax.Array
    ) -> jax.Array:
        """Free are the radius in percent, the temperature in 100 K, and the abundances."""
        parameters = dict(zip((f"log_{gas}" for gas in model.gases), free[2:], strict=True))
        parameters |= {"planet_radius": system[0] * free[0] / 100, "temperature": 100 * free[1]}
        parameters |= {"planet_mass": system[1], "star_radius": system[2]}
        return (model.transit(parameters).depth - depth) / (depth.max() - depth.min())

    jacobian = jax.jit(jax.jacfwd(residuals))
    gases = len(model.gases)
    bounds = [80, coldest / 100, *[-12] * gases], [120, hottest / 100, *[-2] * gases]
    results = []
    for row in np.flatnonzero(usable)[:planets]:
        arguments = model, systems[row], table.spectra[row]
        # Every planet starts from the same two guesses, so that T owes nothing to equilibrium.
        starts = [100, 7, *[-4.5] * gases], [100, 14, *[-6] * gases]
        fits = [
            least_squares(residuals, x, jacobian, bounds, args=arguments, max_nfev=60)
            for x in starts
        ]
        best = min(fits, key=lambda fit: fit.cost)
        results.append(
            (np.sqrt(np.mean(best.fun**2)), 100 * best.x[1] / systems[row, 3], best.x[0])
        )
    results = np.array(results) / [1, 1, 100]
    return pd.DataFrame(
        results, columns=["residual", "temperature / equilibrium", "radius / listed"]
    )


def main(folder: Path, opacity: Path | None = None, planets: int | None = None) -> None:
    fits = best_fits(folder, opacity, planets)
    fits["|that - 1|"] = (fits["temperature / equilibrium"] - 1).abs()
    print(f"Quantiles over {len(fits)} planets:")
    print(fits.iloc[:, [0, 2, 1, 3]].quantile([0.1, 0.5, 0.9]).round(4).to_string())


if __name__ == "__main__":
    run(main, __doc__, planets=5)
