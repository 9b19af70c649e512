"""From labelled standards to a model with intervals and a flag for unfamiliar spectra."""
