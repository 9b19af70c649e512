"""The steps that build the table of equilibrium chemistry, for ``tools/build_chemistry.py``."""
