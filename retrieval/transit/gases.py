"""Gases by formula: their names and masses."""

import re
from typing import NamedTuple

# Standard atomic weights of the elements that exoplanet opacity databases have.
_WEIGHTS = {
    "H": 1.008, "He": 4.0026, "Li": 6.94, "Be": 9.012, "C": 12.011, "N": 14.007, "O": 15.999,
    "F": 18.998, "Na": 22.990, "Mg": 24.305, "Al": 26.982, "Si": 28.085, "P": 30.974, "S": 32.06,
    "Cl": 35.45, "K": 39.098, "Ca": 40.078, "Sc": 44.956, "Ti": 47.867, "V": 50.942, "Cr": 51.996,
    "Mn": 54.938, "Fe": 55.845, "Co": 58.933, "Ni": 58.693, "As": 74.922, "Br": 79.904,
    "Rb": 85.468, "Sr": 87.62, "Y": 88.906, "Zr": 91.224, "Cs": 132.91, "Ba": 137.33, "La": 138.91,
}  # fmt: skip
# The mass number of each element's commonest isotope.
_MAIN_ISOTOPES = {atom: round(weight) for atom, weight in _WEIGHTS.items()}
_MAIN_ISOTOPES |= {"Ni": 58, "Br": 79, "Zr": 90, "Ba": 138}
_ATOM = re.compile(r"([A-Z][a-z]?)(\d*)")
_ISOTOPE = re.compile(r"(?:^|-)(\d+)([A-Za-z][a-z]?)")
# A name begins with the gas. A charge follows as +, - or ExoMol's _p and _m, and petitRADTRANS 2
# marks rare isotopologues by codes such as _13 and _181.
_NAME = re.compile(
    r"(?P<atoms>[^\W_]+(-\d*[A-Z][a-z]?\d*(?![^\W_]))*)(?P<natural>-NatAbund)?"
    r"(?P<variant>_?\d?\++|(_?-|_\d?[pm]|_(1[378]|2[78]|3[678]|1[678][12]|212|636))(?![^\W_]))?"
)

PAPER_RANGES = {"H2O": (-9, -3), "CO2": (-9, -4), "CH4": (-9, -3), "CO": (-6, -3), "NH3": (-9, -4)}
"""The log10 volume mixing ratios that Forestano et al. draw uniformly."""


class Species(NamedTuple):
    """What a table is for.

    Attributes:
        formula: of the neutral gas, without isotopes.
        variant: the name as it was written, if it is that of an ion or a rare isotopologue.
        natural: whether it is the natural mixture of isotopologues.
    """

    formula: str
    variant: str = ""
    natural: bool = False


def atoms_in(formula: str, element: str) -> int:
    """How many atoms of an element a molecule has."""
    return sum(int(count or 1) for atom, count in _ATOM.findall(formula) if atom == element)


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


def species_in(name: str) -> Species | None:
    """The species that a name begins with, written plainly or as ExoMol's isotopologues are.

    Example:
        >>> species_in("56Fe_p__Kurucz.R1000")
        Species(formula='Fe', variant='56Fe_p', natural=False)
    """
    if not (match := _NAME.match(name)):
        return None
    bare = re.sub(r"^\d+|-\d*", "", match["atoms"])
    # Letter case tells Cs from CS, but Co2 is a slip for CO2.
    spellings = [bare.upper(), bare] if re.search(r"\d", bare) else [bare, bare.upper()]
    formula = next((text for text in (*spellings, bare.title()) if molar_mass(text)), None)
    if formula is None:
        return None
    rare = any(
        int(number) != _MAIN_ISOTOPES.get(atom.title(), _MAIN_ISOTOPES.get(atom[0].upper()))
        for number, atom in _ISOTOPE.findall(match["atoms"])
    )
    return Species(formula, match[0] if rare or match["variant"] else "", bool(match["natural"]))


def formula_in(name: str) -> str | None:
    """The ordinary gas that a name begins with: not an ion, nor a rare isotopologue.

    Example:
        >>> formula_in("1H2-16O__POKAZATEL"), formula_in("co2_R1000"), formula_in("13C-16O")
        ('H2O', 'CO2', None)
    """
    species = species_in(name)
    return species.formula if species and not species.variant else None
