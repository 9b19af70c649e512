"""A spectrum in chemical equilibrium, against Exo-Transmit's example.

    python experiments/exotransmit.py exotransmit_800K_solar.dat

The example is solar and clear, at 800 K and 9.8 m/s^2, with radii of 6400 and 700,000 km, and a top
at 1e-6 bar. Exo-Transmit holds gravity constant, which matters on so small a planet. So ours is
also converted to constant gravity. The file does not say at what pressure the radius is, so that is
fitted.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scripts import run

from retrieval.axes import Bins
from retrieval.support import constants
from retrieval.transit import ForwardModel
from retrieval.transit.forward.equilibrium import EquilibriumChemistry
from retrieval.transit.forward.stars import WhiteStar
from retrieval.transit.opacities.builtin import GASES

RADIUS, STAR_RADIUS, GRAVITY = 6.4e6, 7e8, 9.8
RANGES = (0.4, 14), (0.4, 1), (1, 5), (5, 14)


def main(file: Path) -> None:
    metres, percent = np.loadtxt(file, skiprows=2).T
    edges = np.geomspace(*RANGES[0], 179)
    bins = Bins(edges[:-1], edges[1:])
    sums, counts = (np.histogram(1e6 * metres, edges, weights=w)[0] for w in (percent, None))
    theirs = 1e4 * sums / counts
    parts = "isothermal", EquilibriumChemistry(()), WhiteStar()
    model = ForwardModel.build(bins, [*GASES, "Na", "K"], top=1e-6, components=parts)
    mass = GRAVITY * RADIUS**2 / constants.GRAVITATIONAL_CONSTANT / constants.JUPITER_MASS
    system = {"planet_mass": mass, "star_radius": STAR_RADIUS / constants.SUN_RADIUS}

    def ours(radius: float) -> np.ndarray:
        planet = {"temperature": 800, "planet_radius": radius / constants.JUPITER_RADIUS}
        return 1e6 * model(system | planet)

    radii = STAR_RADIUS * np.sqrt(1e-6 * ours(RADIUS))

    def at_constant_gravity(shift: float) -> np.ndarray:
        # Each scale height lowers 1 / r by the same step, and would raise r by the same step.
        return 1e6 * ((shift + 2 * RADIUS - RADIUS**2 / radii) / STAR_RADIUS) ** 2

    for name, depths, ends in (
        ("As it is", ours, (0.7, 1.1)),
        ("At constant gravity", at_constant_gravity, (-0.3, 0.3)),
    ):
        fitted = brentq(lambda x, f=depths: np.mean(f(x) - theirs), *np.multiply(ends, RADIUS))
        found, amplitude = depths(fitted), np.ptp(theirs)
        print(f"{name}: their amplitude is {amplitude:.1f} ppm, and ours {np.ptp(found):.1f}.")
        for low, high in RANGES:
            gaps = (found - theirs)[(low < bins.centres) & (bins.centres < high)]
            print(f"  {low}-{high} µm: rms {np.sqrt(np.mean(gaps**2)) / amplitude:.1%} of theirs")


if __name__ == "__main__":
    run(main, __doc__)
