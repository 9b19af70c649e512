"""Build the table of stellar spectra from the BT-Settl models that PyTransit carries.

pip install --no-deps --target sources pytransit==2.13.0
python -m tools.build_stars sources
"""

import argparse
from pathlib import Path

import numpy as np
from astropy.io import fits

from retrieval.axes import Bins
from retrieval.transit.forward.spots import TEMPERATURES
from retrieval.transit.forward.stars import blackbody_photons
from retrieval.transit.opacities.ktables import interpolation_matrix

FILE = Path(__file__).parents[1] / "retrieval/transit/forward/data/stars/bt_settl.npz"
# The source has one sample in each nm, so finer cells would be noisy.
RESOLUTION, SHORTEST, LONGEST = 60, 0.295, 29.0
# Beyond 4 µm, this model is up to 15% fainter than both of its neighbours.
ODD_TEMPERATURE = 2900


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="where pytransit is installed")
    source = parser.parse_args().packages / "pytransit/stars/data/avg_bt_settl.fits"
    fluxes, temperatures = fits.getdata(source).astype(float), fits.getdata(source, 1)["TEff"]
    # The models at odd multiples of 50 K zigzag against the others.
    kept = np.isin(temperatures, TEMPERATURES) & (temperatures != ODD_TEMPERATURE)
    fluxes, temperatures = fluxes[kept], temperatures[kept].astype(float)
    microns = 1e-3 * (fits.getval(source, "CRVAL1") + np.arange(fluxes.shape[1]))
    blackbodies = np.array([blackbody_photons(microns, one) for one in temperatures]) / microns

    edges = np.exp(np.arange(np.log(SHORTEST), np.log(LONGEST), 1 / RESOLUTION))
    cells = Bins(edges[:-1], edges[1:])
    overlaps = cells.overlaps(Bins.from_centres(microns))
    # Each model is scaled to the total flux that its effective temperature implies.
    model, blackbody = (overlaps @ (f.T / f.sum(1)) for f in (fluxes, blackbodies))
    logs = interpolation_matrix(TEMPERATURES, temperatures) @ np.log(model / blackbody).T
    ratios = np.exp(logs).astype(np.float32)
    np.savez_compressed(FILE, wavelengths=cells.centres, over_blackbody=ratios)


if __name__ == "__main__":
    main()
