"""Results as tables of text, for the terminal and the page alike."""

import numpy as np
import pandas as pd

from retrieval.calibration.intervals import DEFAULT_LEVEL
from retrieval.calibration.model import Model

ERRORS_LEGEND = (
    "Each row was predicted by a fit that never saw it or its replicates. Errors are in the "
    "targets' own units. Where an interval's half-width is a range, it varies with the prediction."
)


def three_figures(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}"


def error_table(model: Model) -> pd.DataFrame:
    """A model's held-out errors, the range of its intervals' half-widths, and any knees."""
    errors, intervals = model.errors, model.intervals
    widths = []
    for width, (_, scales), logged in zip(
        intervals.half_width(DEFAULT_LEVEL), intervals.scales, intervals.logged, strict=True
    ):
        ends = dict.fromkeys(three_figures(width * end(scales)) for end in (min, max))
        widths.append(" to ".join(ends) + (" dex" if logged else ""))
    columns = {
        "Target": model.targets,
        "Rows": errors["rows"].tolist(),
        "RMSE": [three_figures(value) for value in errors["rmse"]],
        "MAE": [three_figures(value) for value in errors["mae"]],
        "R2": [f"{value:.3f}" for value in errors["r2"]],
        f"{DEFAULT_LEVEL:.0%} interval, +/-": widths,
    }
    if np.isfinite(intervals.knee).any():
        columns["Knee"] = list(map(knee_text, intervals.knee))
    if "rmse_with_suspects" in errors:
        columns["RMSE with suspects"] = list(map(three_figures, errors["rmse_with_suspects"]))
    if "lod" in errors:
        limits = errors["lod"].map(three_figures).where(errors["lod"].notna(), "none")
        columns["Limit of detection"] = limits.tolist()
    if "rmse_before" in errors:
        columns["RMSE before"] = list(map(three_figures, errors["rmse_before"]))
    if "rmse_of_pls" in errors:
        columns["RMSE of pls"] = list(map(three_figures, errors["rmse_of_pls"]))
    return pd.DataFrame(columns)


def knee_text(knee: float) -> str:
    return f"{knee:.1f}" if np.isfinite(knee) else "none"
