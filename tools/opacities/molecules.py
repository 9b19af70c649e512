"""Spectroscopic constants of each gas's main isotopologue, in cm^-1.

Band intensities are in cm per molecule at 296 K, hot bands included. Where photochem_clima_data has
the gas they are only starting values, which ``bands.calibrated`` scales to its line list. For H2S
and HCN they are used as they are, and those of the weak bands are rough.
"""

from typing import NamedTuple

from tools.opacities.rotors import Rotor

PARALLEL, PERPENDICULAR = True, False


class Mode(NamedTuple):
    """A vibration: its fundamental, its degeneracy, and how much a quantum lowers z, x and y."""

    wavenumber: float
    degeneracy: int
    alphas: tuple[float, float, float]


class Band(NamedTuple):
    """A band from the lowest state that has it. ``quanta`` is the change in each mode."""

    quanta: tuple[int, ...]
    origin: float
    intensity: float
    parallel: bool
    zeta: float = 0
    herman_wallis: float = 0


class Molecule(NamedTuple):
    """What a band model needs.

    Attributes:
        rotor: the ground state's constants.
        modes: its vibrations.
        anharmonicity: the upper triangle of x_ij, row by row.
        bands: those from the ground state that matter between 0.3 and 14 µm.
        broadening: a typical line's half width in H2 and He at 1 bar and 296 K.
        spin_weights: as ``rotors.band_lines`` takes them.
        doubling: the gap between the two halves into which inversion splits each line.
    """

    rotor: Rotor
    modes: tuple[Mode, ...]
    anharmonicity: tuple[float, ...]
    bands: tuple[Band, ...]
    broadening: float
    spin_weights: tuple[float, float] = (1, 1)
    doubling: float = 0


def _linear_mode(wavenumber: float, degeneracy: int, alpha: float) -> Mode:
    return Mode(wavenumber, degeneracy, (0, alpha, alpha))


CO = Molecule(
    Rotor(0, 1.92253, 1.92253, 1.656e-6),
    (_linear_mode(2143.27, 1, 0.017504),),
    (-13.22,),
    (
        Band((1,), 2143.27, 1.0e-17, PARALLEL),
        Band((2,), 4260.06, 7.6e-20, PARALLEL, herman_wallis=0.0026),
        Band((3,), 6350.44, 4.8e-22, PARALLEL, herman_wallis=0.006),
        Band((4,), 8414.47, 1.6e-24, PARALLEL, herman_wallis=0.017),
    ),
    broadening=0.065,
)

# A Fermi resonance splits each band that excites the symmetric stretch.
CO2 = Molecule(
    Rotor(0, 0.390219, 0.390219, 8.8e-7),
    (
        _linear_mode(1336.8, 1, 0.0012),
        _linear_mode(667.38, 2, -0.00073),
        _linear_mode(2349.14, 1, 0.003078),
    ),
    (-2.9, -5.3, -19.5, 1.6, -12.5, -12.5),
    (
        Band((0, 1, 0), 667.38, 8.9e-18, PERPENDICULAR),
        Band((1, 1, 0), 1932.47, 1e-21, PERPENDICULAR),
        Band((1, 1, 0), 2076.86, 6e-21, PERPENDICULAR),
        Band((0, 0, 1), 2349.14, 9.9e-17, PARALLEL),
        Band((1, 0, 1), 3612.84, 1.1e-18, PARALLEL),
        Band((1, 0, 1), 3714.78, 1.7e-18, PARALLEL),
        Band((2, 0, 1), 4853.62, 8.5e-21, PARALLEL),
        Band((2, 0, 1), 4977.83, 3.8e-20, PARALLEL),
        Band((2, 0, 1), 5099.66, 1.2e-20, PARALLEL),
        Band((3, 0, 1), 6227.92, 4.8e-22, PARALLEL),
        Band((3, 0, 1), 6347.85, 4.8e-22, PARALLEL),
        Band((0, 0, 3), 6972.58, 1.7e-21, PARALLEL),
    ),
    broadening=0.10,
    spin_weights=(1, 0),
)

# z is the a axis and x the b axis.
SO2 = Molecule(
    Rotor(2.02735, 0.34417, 0.29353, 4e-6),
    (
        Mode(1151.71, 1, (-0.00108, 0.00166, 0.00142)),
        Mode(517.87, 1, (-0.03924, -0.00008, 0.00053)),
        Mode(1362.06, 1, (0.02071, 0.00116, 0.00110)),
    ),
    (-3.81, -3.25, -13.90, -0.31, -4.13, -5.37),
    (
        Band((0, 1, 0), 517.87, 4.5e-18, PERPENDICULAR),
        Band((1, 0, 0), 1151.71, 3.6e-18, PERPENDICULAR),
        Band((0, 0, 1), 1362.06, 3.1e-17, PARALLEL),
        Band((0, 1, 1), 1875.80, 1.5e-20, PARALLEL),
        Band((2, 0, 0), 2295.81, 2e-20, PERPENDICULAR),
        Band((1, 0, 1), 2499.87, 5.4e-19, PARALLEL),
        Band((0, 0, 2), 2713.38, 1.6e-20, PERPENDICULAR),
        Band((2, 0, 1), 3629.76, 2e-21, PARALLEL),
        Band((0, 0, 3), 4054.00, 3e-21, PARALLEL),
    ),
    broadening=0.12,
    spin_weights=(1, 0),
)

# z is the a axis and x the b axis.
H2S = Molecule(
    Rotor(10.360, 9.018, 4.731, 7e-6),
    (
        Mode(2614.41, 1, (0.160, 0.124, 0.070)),
        Mode(1182.58, 1, (-0.362, -0.206, 0.062)),
        Mode(2628.45, 1, (0.218, 0.079, 0.054)),
    ),
    (-24.5, -17.8, -95.6, -5.6, -21.8, -24.2),
    (
        Band((0, 1, 0), 1182.58, 7e-20, PERPENDICULAR),
        Band((0, 2, 0), 2353.96, 1.3e-20, PERPENDICULAR),
        Band((1, 0, 0), 2614.41, 1.8e-20, PERPENDICULAR),
        Band((0, 0, 1), 2628.45, 4.8e-21, PARALLEL),
        Band((0, 3, 0), 3513.79, 1.2e-21, PERPENDICULAR),
        Band((1, 1, 0), 3779.17, 7.3e-20, PERPENDICULAR),
        Band((0, 1, 1), 3789.27, 1.2e-19, PARALLEL),
        Band((0, 2, 1), 4939.10, 4e-21, PARALLEL),
        Band((2, 0, 0), 5144.99, 1.3e-20, PERPENDICULAR),
        Band((1, 0, 1), 5147.22, 4e-20, PARALLEL),
        Band((2, 1, 0), 6288.15, 3e-21, PERPENDICULAR),
        Band((1, 1, 1), 6289.17, 1.2e-20, PARALLEL),
    ),
    broadening=0.07,
    spin_weights=(1, 3),
)

# Inversion splits each band that excites the umbrella mode in two.
NH3 = Molecule(
    Rotor(6.228, 9.944, 9.944, 7e-6),
    (
        Mode(3336.6, 1, (0.01, 0.135, 0.135)),
        Mode(950.3, 1, (0.10, -0.035, -0.035)),
        Mode(3443.8, 2, (-0.01, 0.176, 0.176)),
        Mode(1626.8, 2, (0.066, -0.230, -0.230)),
    ),
    (-28, 20, -100, -7, -55, 32, -14, -45, -18, -9),
    (
        Band((0, 1, 0, 0), 931.6, 1.1e-17, PARALLEL),
        Band((0, 1, 0, 0), 968.1, 1.1e-17, PARALLEL),
        Band((0, 2, 0, 0), 1596.7, 1.5e-19, PARALLEL),
        Band((0, 0, 0, 1), 1626.4, 4.5e-18, PERPENDICULAR, zeta=-0.25),
        Band((0, 2, 0, 0), 1882.2, 4e-20, PARALLEL),
        Band((0, 3, 0, 0), 2383.4, 6e-21, PARALLEL),
        Band((0, 1, 0, 1), 2540.5, 5e-21, PERPENDICULAR, zeta=-0.25),
        Band((0, 1, 0, 1), 2585.3, 5e-21, PERPENDICULAR, zeta=-0.25),
        Band((0, 3, 0, 0), 2895.5, 1e-20, PARALLEL),
        Band((0, 0, 0, 2), 3216.4, 1.2e-19, PARALLEL),
        Band((0, 0, 0, 2), 3240.5, 1.0e-19, PERPENDICULAR, zeta=0.5),
        Band((1, 0, 0, 0), 3336.2, 9e-19, PARALLEL),
        Band((0, 0, 1, 0), 3443.4, 4.8e-19, PERPENDICULAR, zeta=0.05),
        Band((1, 1, 0, 0), 4293.7, 6e-20, PARALLEL),
        Band((1, 1, 0, 0), 4320.0, 6e-20, PARALLEL),
        Band((0, 1, 1, 0), 4416.9, 3.7e-19, PERPENDICULAR, zeta=0.05),
        Band((0, 1, 1, 0), 4434.7, 3.7e-19, PERPENDICULAR, zeta=0.05),
        Band((1, 0, 0, 1), 4955.9, 8e-20, PERPENDICULAR, zeta=-0.25),
        Band((0, 0, 1, 1), 5052.6, 7e-19, PERPENDICULAR, zeta=0.2),
        Band((0, 1, 1, 1), 6012.9, 1e-20, PERPENDICULAR, zeta=0.2),
        Band((0, 1, 1, 1), 6036.4, 1e-20, PERPENDICULAR, zeta=0.2),
        Band((1, 0, 0, 2), 6556.8, 6e-20, PERPENDICULAR, zeta=0.5),
        Band((1, 0, 1, 0), 6609.0, 2.5e-19, PERPENDICULAR, zeta=0.05),
        Band((0, 0, 1, 2), 6677.4, 6e-20, PERPENDICULAR),
        Band((0, 0, 2, 0), 6850.2, 4e-20, PERPENDICULAR, zeta=-0.1),
        Band((1, 1, 1, 0), 7665, 1.5e-20, PERPENDICULAR),
        Band((0, 1, 2, 0), 7860, 3e-21, PERPENDICULAR),
        Band((1, 0, 1, 1), 8200, 1.5e-20, PERPENDICULAR),
        Band((0, 0, 2, 1), 8460, 3e-21, PERPENDICULAR),
        Band((2, 0, 1, 0), 9700, 6e-21, PERPENDICULAR),
        Band((1, 0, 2, 0), 10110, 1e-21, PERPENDICULAR),
    ),
    broadening=0.075,
    doubling=1.7,
)

HCN = Molecule(
    Rotor(0, 1.47822, 1.47822, 1.33e-6),
    (
        _linear_mode(3311.48, 1, 0.01043),
        _linear_mode(711.98, 2, -0.00355),
        _linear_mode(2096.85, 1, 0.01008),
    ),
    (-51.7, -19.3, -14.6, -2.6, -3.2, -10.3),
    (
        Band((0, 1, 0), 711.98, 9e-18, PERPENDICULAR),
        Band((0, 2, 0), 1411.41, 1.6e-18, PARALLEL),
        Band((0, 0, 1), 2096.85, 1e-21, PARALLEL),
        Band((0, 3, 0), 2113.45, 3e-21, PERPENDICULAR),
        Band((0, 1, 1), 2805.58, 1.5e-20, PERPENDICULAR),
        Band((1, 0, 0), 3311.48, 9.3e-18, PARALLEL),
        Band((1, 1, 0), 4004.16, 1.5e-19, PERPENDICULAR),
        Band((1, 2, 0), 4684.31, 1e-20, PARALLEL),
        Band((1, 0, 1), 5393.70, 2.5e-20, PARALLEL),
        Band((2, 0, 0), 6519.61, 1.3e-19, PARALLEL),
        Band((3, 0, 0), 9627.09, 2.5e-21, PARALLEL),
    ),
    broadening=0.10,
)

# A resonance shares the antisymmetric stretch's intensity between two bands.
C2H2 = Molecule(
    Rotor(0, 1.17665, 1.17665, 1.17e-6),
    (
        _linear_mode(3372.85, 1, 0.00690),
        _linear_mode(1974.32, 1, 0.00618),
        _linear_mode(3288.7, 1, 0.00588),
        _linear_mode(611.69, 2, -0.00135),
        _linear_mode(729.16, 2, -0.00223),
    ),
    (-25, -11.7, -107, -13.3, -10.6, -7.4, -6.1, -12.6, -1.6, -27.6, -10, -9.3, 3.5, -2.3, -2.3),
    (
        Band((0, 0, 0, 0, 1), 729.16, 2.9e-17, PERPENDICULAR),
        Band((0, 0, 0, 1, 1), 1328.07, 3.2e-18, PARALLEL),
        Band((0, 0, 0, 2, 1), 1940.0, 4e-21, PERPENDICULAR),
        Band((0, 0, 0, 0, 3), 2169.2, 3e-21, PERPENDICULAR),
        Band((0, 1, 0, 0, 1), 2701.9, 3.5e-20, PERPENDICULAR),
        Band((0, 0, 1, 0, 0), 3281.90, 5e-18, PARALLEL),
        Band((0, 0, 1, 0, 0), 3294.84, 5.5e-18, PARALLEL),
        Band((0, 0, 1, 1, 0), 3881.2, 7e-20, PERPENDICULAR),
        Band((0, 0, 1, 1, 0), 3897.2, 9e-20, PERPENDICULAR),
        Band((1, 0, 0, 0, 1), 4090.0, 1.5e-19, PERPENDICULAR),
        Band((1, 0, 0, 1, 1), 4673.6, 1e-20, PARALLEL),
        Band((0, 1, 1, 0, 0), 5260.0, 5e-21, PARALLEL),
        Band((1, 0, 1, 0, 0), 6556.46, 3e-19, PARALLEL),
        Band((1, 0, 1, 1, 0), 7141.5, 3e-21, PERPENDICULAR),
        Band((1, 1, 1, 0, 0), 8512.1, 1e-21, PARALLEL),
        Band((0, 0, 3, 0, 0), 9639.9, 4e-21, PARALLEL),
    ),
    broadening=0.085,
    spin_weights=(1, 3),
)

OCS = Molecule(
    Rotor(0, 0.202857, 0.202857, 1.05e-6),
    (
        _linear_mode(858.97, 1, 0.000605),
        _linear_mode(520.42, 2, -0.000353),
        _linear_mode(2062.20, 1, 0.001215),
    ),
    (-3.48, -6.7, -3.07, 1.2, -7.3, -11.5),
    (
        Band((1, 0, 0), 858.97, 1.4e-18, PARALLEL),
        Band((0, 2, 0), 1047.04, 5e-19, PARALLEL),
        Band((2, 0, 0), 1710.98, 3e-19, PARALLEL),
        Band((1, 2, 0), 1892.23, 4.5e-19, PARALLEL),
        Band((0, 0, 1), 2062.20, 1.0e-16, PARALLEL),
        Band((0, 1, 1), 2575.31, 1.5e-20, PERPENDICULAR),
        Band((1, 0, 1), 2918.10, 1.4e-18, PARALLEL),
        Band((0, 2, 1), 3095.55, 1e-19, PARALLEL),
        Band((2, 0, 1), 3768.50, 1e-20, PARALLEL),
        Band((1, 2, 1), 3937.43, 2.5e-20, PARALLEL),
        Band((0, 0, 2), 4101.39, 6e-19, PARALLEL),
        Band((1, 0, 2), 4953.88, 1e-20, PARALLEL),
        Band((0, 0, 3), 6117.58, 4e-21, PARALLEL),
    ),
    broadening=0.11,
)

MOLECULES = {
    "CO2": CO2,
    "CO": CO,
    "NH3": NH3,
    "SO2": SO2,
    "H2S": H2S,
    "HCN": HCN,
    "C2H2": C2H2,
    "OCS": OCS,
}
