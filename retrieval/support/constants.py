"""Astronomical constants in SI units: the IAU's nominal values, and CODATA's G.

A test compares them with astropy's, whose import would slow the start of every command.
"""

ASTRONOMICAL_UNIT = 1.495978707e11
GRAVITATIONAL_CONSTANT = 6.6743e-11
JUPITER_MASS = 1.2668653e17 / GRAVITATIONAL_CONSTANT
JUPITER_RADIUS = 7.1492e7
SUN_RADIUS = 6.957e8

# A normal distribution's standard deviation, over its median absolute deviation.
DEVIATIONS_PER_MAD = 1.4826
