"""Gases by formula: their names and masses."""

import re

# Standard atomic weights of the elements in the molecules that ExoMol lists.
_WEIGHTS = {
    "H": 1.008, "He": 4.0026, "Li": 6.94, "Be": 9.012, "C": 12.011, "N": 14.007, "O": 15.999,
    "F": 18.998, "Na": 22.990, "Mg": 24.305, "Al": 26.982, "Si": 28.085, "P": 30.974, "S": 32.06,
    "Cl": 35.45, "K": 39.098, "Ca": 40.078, "Sc": 44.956, "Ti": 47.867, "V": 50.942, "Cr": 51.996,
    "Fe": 55.845, "Ni": 58.693, "As": 74.922, "Br": 79.904, "Y": 88.906, "Zr": 91.224, "La": 138.91,
}  # fmt: skip
_ATOM = re.compile(r"([A-Z][a-z]?)(\d*)")

PAPER_RANGES = {"H2O": (-9, -3), "CO2": (-9, -4), "CH4": (-9, -3), "CO": (-6, -3), "NH3": (-9, -4)}
"""The log10 volume mixing ratios that Forestano et al. draw uniformly."""


def molar_mass(formula: str) -> float | None:
    """In g/mol, or None if this is no formula.

    Example:
        >>> round(molar_mass("H2O"), 3)
        18.015
    """
    atoms = _ATOM.findall(formula)
    if "".join(map("".join, atoms)) != formula or not all(atom in _WEIGHTS for atom, _ in atoms):
        return None
    return sum(_WEIGHTS[atom] * int(count or 1) for atom, count in atoms) or None


def formula_in(name: str) -> str | None:
    """The gas that a name begins with, written plainly or as ExoMol's isotopologues are.

    Example:
        >>> formula_in("1H2-16O__POKAZATEL"), formula_in("co2_R1000"), formula_in("table")
        ('H2O', 'CO2', None)
    """
    stem = re.split(r"[_. ]", name)[0]
    bare = re.sub(r"(^|-)\d+", "", stem.removesuffix("-NatAbund"))
    return next((f for f in (bare, bare.upper(), bare.title()) if molar_mass(f)), None)
