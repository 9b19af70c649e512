"""Results as tables of text, for the terminal and the page alike."""

import pandas as pd

from retrieval.model import Model
from retrieval.uncertainty import DEFAULT_LEVEL


def three_figures(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}"


def error_table(model: Model, baseline: Model | None = None) -> pd.DataFrame:
    """A model's held-out errors and interval widths, beside those of a baseline."""
    errors = model.errors
    widths = zip(model.intervals.half_width(DEFAULT_LEVEL), model.intervals.logged, strict=True)
    columns = {
        "Target": model.targets,
        "Rows": errors["rows"].tolist(),
        "RMSE": [three_figures(value) for value in errors["rmse"]],
        "MAE": [three_figures(value) for value in errors["mae"]],
        "R2": [f"{value:.3f}" for value in errors["r2"]],
        f"{DEFAULT_LEVEL:.0%} interval": [
            f"+/- {three_figures(width)}{' dex' * bool(logged)}" for width, logged in widths
        ],
    }
    if baseline is not None:
        columns[f"RMSE of {baseline.name}"] = list(map(three_figures, baseline.errors["rmse"]))
    return pd.DataFrame(columns)
