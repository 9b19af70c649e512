"""FastChem with equilibrium condensation, on the input files that exogibbs carries."""

import re
import tempfile
from collections.abc import Collection
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pyfastchem

from retrieval.transit.forward.atmosphere import HELIUM_TO_HYDROGEN

GASES = ("H2O", "CO2", "CH4", "CO", "NH3", "SO2", "H2S", "HCN", "C2H2", "OCS", "Na", "K", "H")
_SYMBOLS = "H2O1 C1O2 C1H4 C1O1 H3N1 O2S1 H2S1 C1H1N1_hcn C2H2 C1O1S1 Na K H".split()  # noqa: SIM905


def _text(name: str) -> str:
    return distribution("exogibbs").locate_file(f"exogibbs/data/FastChem4/{name}").read_text()


def _reactions(name: str, elements: Collection[str], species: Collection[str] | None) -> str:
    """A file of equilibrium constants, with only these elements and species."""
    *header, body = _text(f"logK/{name}.dat").split("\n", 3)
    kept = [
        block.strip("\n")
        for block in re.split(r"\n\s*\n", body.strip())
        if set(block.split("#")[0].split(":")[1].split()[::2]) <= set(elements)
        and (species is None or block.split()[0] in species)
    ]
    return "\n".join(header) + "\n" + "\n\n".join(kept) + "\n"


class Solver:
    """For the Sun's elements (Asplund et al. 2021), with the transit model's helium.

    The metallicity scales every element heavier than helium, and then C/O sets the carbon.
    By default it has all of FastChem's elements and species, and its usual tolerances.
    """

    def __init__(
        self,
        elements: Collection[str] | None = None,
        species: Collection[str] | None = None,
        tolerance: float | None = None,
    ) -> None:
        rows = _text("element_abundances/asplund_2021.dat").strip().splitlines()[1:]
        solar = dict(map(str.split, rows)) | {"He": str(12 + np.log10(HELIUM_TO_HYDROGEN / 2))}
        elements = elements or list(solar)
        species = species and {*species, *_SYMBOLS, "H2", "C(s)"}
        texts = {
            "elements": "#\n"
            + "".join(f"{one} {solar[one]}\n" for one in solar if one in elements),
            "gases": _reactions("logK", elements, species),
            "condensates": _reactions("logK_condensates", elements, species),
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, text in texts.items():
                Path(folder, name).write_text(text)
            self._code = code = pyfastchem.FastChem(*(str(Path(folder, n)) for n in texts), 0)
        if tolerance:
            code.setParameter("accuracyChem", tolerance)
            code.setParameter("accuracyCond", tolerance)
        self._solar = np.array(code.getElementAbundances())
        self._elements = [code.getElementSymbol(i) for i in range(len(self._solar))]
        self._metals = ~np.isin(self._elements, ["H", "He", "e-"])
        gases, condensates = range(code.getGasSpeciesNumber()), range(code.getCondSpeciesNumber())
        self._gases = np.array([code.getGasSpeciesSymbol(i) for i in gases])
        self._condensates = np.array([code.getCondSpeciesSymbol(i) for i in condensates])
        self._atoms = np.abs([code.getGasSpeciesStoichiometry(i) for i in gases])
        self._weights = np.array([code.getGasSpeciesWeight(i) for i in gases])
        self._wanted = [self._gases.tolist().index(symbol) for symbol in _SYMBOLS]

    def solve(self, *point: float) -> np.ndarray:
        """The mixing ratios of ``GASES``, then the mean molecular weight. NaN if FastChem fails.

        A point is the log10 metallicity, C/O, log10 bar and K.
        """
        gases, _ = self._amounts(*point)
        return np.append(gases[self._wanted], gases @ self._weights)

    def condensed(self, *point: float) -> set[str]:
        """The condensates that hold more than 1e-9 of the particles."""
        return set(self._condensates[self._amounts(*point)[1] > 1e-9])

    def leading(self, *point: float) -> set[str]:
        """The condensates, and the gases that hold 0.3% of an element's vapour."""
        gases, condensates = self._amounts(*point)
        held = gases[:, None] * self._atoms
        carriers = (held > 3e-3 * held.sum(0)).any(1)
        return {*self._gases[carriers], *self._condensates[condensates > 1e-12]}

    def _amounts(
        self, log_metallicity: float, c_to_o: float, log_pressure: float, temperature: float
    ) -> tuple[np.ndarray, np.ndarray]:
        elements = self._solar * np.where(self._metals, 10.0**log_metallicity, 1)
        elements[self._elements.index("C")] = c_to_o * elements[self._elements.index("O")]
        self._code.setElementAbundances(elements)
        given, found = pyfastchem.FastChemInput(), pyfastchem.FastChemOutput()
        given.temperature, given.pressure = [temperature], [10.0**log_pressure]
        given.equilibrium_condensation = True
        sound = self._code.calcDensities(given, found) == pyfastchem.FASTCHEM_SUCCESS
        gases = np.array(found.number_densities[0])
        total = gases.sum() if sound else np.nan
        return gases / total, np.array(found.number_densities_cond[0]) / total
