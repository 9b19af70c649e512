"""The report of a trained model."""

import numpy as np
import pandas as pd

from retrieval.calibration.importance import band_effects
from retrieval.calibration.model import Model
from retrieval.calibration.standards import spectrum_hashes
from retrieval.report.importance import importance_section
from retrieval.report.page import Section, write_page
from retrieval.report.tables import ERRORS_LEGEND, error_table
from retrieval.support.files import PathLike
from retrieval.tables import Table

_MOST_ROWS = 1000


def write_model_report(model: Model, table: Table, path: PathLike) -> None:
    """Its held-out errors, and the wavelengths that drive its predictions for the table."""
    # A stray spectrum would distort the mean that each band is compared with.
    is_used = np.ones(len(table), bool)
    if model.standards is not None:
        is_used = np.isin(spectrum_hashes(table), model.standards["hash"])
    spectra = table.spectra[is_used] if is_used.any() else table.spectra
    spectra = model.prepare(spectra[:: -(-len(spectra) // _MOST_ROWS)], table.axis)
    effects = band_effects(model.estimate, spectra, model.used_axis)
    sections = [
        Section("Errors on held-out rows", [ERRORS_LEGEND], error_table(model)),
        *suspects_section(model),
        importance_section(effects, model.targets, model.used_axis, spectra.mean(0), "the model"),
        Section("Training", model.notes),
    ]
    lead = " ".join(model.warnings())
    write_page(
        path,
        f"A model of {', '.join(model.targets)}",
        sections,
        lead,
        alarming=bool(lead),
        command="train",
    )


def suspects_section(model: Model) -> list[Section]:
    """Every standard that was left out, and why; or no section."""
    if not model.suspects:
        return []
    rows = [(suspect.place, suspect.name, str(suspect.reason)) for suspect in model.suspects]
    text = (
        "The model, its intervals and its flags were made without these. A row keeps its other "
        "labels if they all suit its spectrum."
    )
    return [
        Section(
            "Suspect standards", [text], pd.DataFrame(rows, columns=["Place", "Sample", "Reason"])
        )
    ]
