"""The report of a trained model."""

from retrieval.calibration.importance import band_effects
from retrieval.calibration.model import Model
from retrieval.report.importance import importance_section
from retrieval.report.page import Section, write_page
from retrieval.report.tables import ERRORS_LEGEND, error_table
from retrieval.support.files import PathLike
from retrieval.tables import Table

_MOST_ROWS = 1000


def write_model_report(model: Model, table: Table, path: PathLike) -> None:
    """Its held-out errors, and the wavelengths that drive its predictions for the table."""
    spectra = model.prepare(table.spectra[:: -(-len(table) // _MOST_ROWS)], table.axis)
    effects = band_effects(model.estimate, spectra, model.used_axis)
    sections = [
        Section("Errors on held-out rows", [ERRORS_LEGEND], error_table(model)),
        importance_section(effects, model.targets, model.used_axis, spectra.mean(0), "the model"),
        Section("Training", model.notes),
    ]
    write_page(path, f"A model of {', '.join(model.targets)}", sections, command="train")
