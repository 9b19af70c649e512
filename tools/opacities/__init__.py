"""The steps that build the built-in opacity tables. ``tools/build_opacities.py`` runs them."""
