"""The report of a comparison."""

from collections.abc import Iterator

import pandas as pd

from retrieval.comparison.results import Cell, Comparison
from retrieval.preprocessing.schemes import find_scheme
from retrieval.report.grid_figures import (
    correlation_figure,
    curve_figure,
    overview_figure,
    scatter_figure,
)
from retrieval.report.page import Section, write_page
from retrieval.report.tables import knee_text, three_figures
from retrieval.support.files import PathLike

_CELLS_IN_FULL = 10


def ranking_table(comparison: Comparison) -> pd.DataFrame:
    """The cells, best first, with each target's mean absolute error, as text."""
    ranking = comparison.ranking
    errors = comparison.scores.set_index(["model", "scheme", "target"])["mae"].sort_index()
    rows = [
        [model, scheme, f"{error:.2f}"]
        + [three_figures(errors[model, scheme, target]) for target in comparison.targets]
        + [f"{seconds:.1f}"]
        for model, scheme, error, _, seconds in ranking.itertuples(index=False)
    ]
    return pd.DataFrame(rows, columns=["Model", "Scheme", "Error", *comparison.targets, "Seconds"])


def write_report(comparison: Comparison, path: PathLike) -> None:
    """One HTML page with the ranking and every figure."""
    write_page(path, "Comparison of models", sections(comparison), command="compare")


def sections(comparison: Comparison) -> Iterator[Section]:
    """One at a time, so that a large grid's figures are not all in memory."""
    ranking, table = comparison.ranking, ranking_table(comparison)
    ranked = list(map(Cell, ranking["model"], ranking["scheme"]))
    failures = [f"Failed: {cell}. {error}" for cell, error in comparison.failures.items()]
    lead = (
        f"The lowest error on the {len(comparison.labels):,} test rows is that of {ranked[0]}. "
        "Each target's column is its mean absolute error, in its own units or dex. Error is their "
        "geometric mean, as a multiple of the best. The winner was picked on these rows, so its "
        "own figures are a little hopeful."
    )
    schemes = "; ".join(f"{name}: {find_scheme(name)}" for name in ranking["scheme"].unique())
    figures = [overview_figure(comparison)]
    yield Section(
        "Ranking", [*failures, lead, f"Schemes. {schemes}."], table[:_CELLS_IN_FULL], figures
    )
    if len(table) > _CELLS_IN_FULL:
        yield Section("The rest of the ranking", table=table[_CELLS_IN_FULL:], folded=True)

    best = [Cell(*row[:2]) for row in ranking.drop_duplicates("model").itertuples(index=False)]
    if not (knees := comparison.knees.loc[best]).columns.empty:
        text = (
            "Below its knee, a prediction cannot be told from the lowest abundances in the table, "
            "and is only an upper limit. Lower is better. There is none where even those are "
            "measured, or with fewer than 200 test rows. Each model is shown at its best scheme."
        )
        table = knees.map(knee_text).reset_index(names=["Model", "Scheme"])
        yield Section("Detection knees", [text], table)
    if len(comparison.targets) > 1:
        shown = list(dict.fromkeys([*best[:3], ranked[len(ranked) // 2], ranked[-1]]))
        worst = dict(zip(ranked, ranking["spurious"], strict=True))
        text = (
            "A good model's matrix looks like that of the labels. Any other correlation is "
            "spurious: the model mistakes one target for another. The largest is "
            + ", ".join(f"{worst[cell]:.2f} for {cell}" for cell in shown)
            + "."
        )
        figures = [correlation_figure(comparison, shown)]
        yield Section("Spurious correlations", [text], figures=figures)
    yield from range_sections(comparison, unfolded=ranked[0].scheme)
    yield Section("Data and split", comparison.notes)


def range_sections(comparison: Comparison, unfolded: str | None) -> Iterator[Section]:
    """For each scheme, predictions against labels and the errors across the range."""
    text = (
        "Bins hold equal numbers of rows; dots are the mean absolute error and bars its standard "
        "deviation. Bins of the predicted value say how far to trust a prediction."
    )
    if not comparison.knees.columns.empty:
        text += " A dashed line is a knee."
    for scheme in comparison.ranking["scheme"].unique():
        cells = [cell for cell in comparison.finished if cell.scheme == scheme]
        figures = [scatter_figure(comparison, cells)]
        figures += [curve_figure(comparison, cells, along) for along in ("true", "predicted")]
        heading = f"Errors across the range, with the scheme {scheme}"
        yield Section(heading, [text], figures=figures, folded=scheme != unfolded)
