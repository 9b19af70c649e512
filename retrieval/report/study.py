"""The report of a study."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retrieval.report.comparison import range_sections
from retrieval.report.figures import BLUE, GREY, ORANGE
from retrieval.report.importance import importance_section
from retrieval.report.page import Section, write_page
from retrieval.report.tables import three_figures
from retrieval.studies import PooledStudy, Study
from retrieval.studies.designs import BASELINE, DIVERGENCE
from retrieval.studies.pooling import ANY_DIVERGENCE
from retrieval.studies.results import OVERALL, STANDARDISED
from retrieval.support.files import PathLike


def _mean_rmse(study: Study) -> pd.DataFrame:
    table = study.scores.pivot(index="model", columns="target", values="rmse")
    return table.loc[study.methods, [OVERALL, STANDARDISED, *study.targets]]


def rmse_table(study: Study) -> pd.DataFrame:
    """Each method's mean RMSE on test rows, as text."""
    table = _mean_rmse(study).map(three_figures).rename_axis(columns=None)
    return table.reset_index(names="Method", allow_duplicates=True)


def changes(study: Study, target: str = OVERALL) -> pd.DataFrame:
    """The paired tests of one target, with differences as shares of the other method's RMSE."""
    tests = study.tests[study.tests["target"] == target].reset_index(drop=True)
    scale = _mean_rmse(study).loc[tests["against"], target].to_numpy()
    return tests.assign(**{name: tests[name] / scale for name in ("difference", "low", "high")})


def changes_table(study: Study, target: str = OVERALL) -> pd.DataFrame:
    rows = [
        (model, against, f"{change:+.1%}", f"{low:+.1%} to {high:+.1%}", f"{plain:.3f}", f"{p:.3f}")
        for model, against, _, change, low, high, plain, p in changes(study, target).to_numpy()
    ]
    columns = ["Method", "Against", "Change", "95% interval", "p, plain", "p, corrected"]
    return pd.DataFrame(rows, columns=columns)


def verdict(study: Study) -> str:
    winner = _mean_rmse(study)[OVERALL].idxmin()
    if winner == BASELINE:
        winner = "the unregularised CNN"
    best = f"The lowest overall error is that of {winner}."
    tests = changes(study).set_index(["model", "against"])
    if (DIVERGENCE, BASELINE) not in tests.index:
        return best
    change, low, high = tests.loc[(DIVERGENCE, BASELINE), ["difference", "low", "high"]]
    return f"{best} {_effect(change, low, high)}"


def _effect(change: float, low: float, high: float) -> str:
    effect = "it helps" if high < 0 else "it hurts" if low > 0 else "no effect is shown"
    return (
        f"The divergence changes the CNN's error by {change:+.1%} (95% interval "
        f"{low:+.1%} to {high:+.1%}), so {effect}."
    )


def changes_figure(study: Study) -> Figure:
    """Each method's change in RMSE from the unregularised CNN, with its corrected interval."""
    figure = Figure(figsize=(10, 1.4 + 0.33 * len(study.methods)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, target in zip(panels, (OVERALL, STANDARDISED), strict=True):
        tests = changes(study, target).query("against == @BASELINE")
        change, low, high = 100 * tests[["difference", "low", "high"]].to_numpy(float).T
        colours, heights = np.where(low * high > 0, ORANGE, BLUE), -np.arange(len(tests))
        panel.hlines(heights, low, high, list(colours))
        panel.scatter(change, heights, color=colours)
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.set_yticks(heights, tests["model"], parse_math=False)
        panel.set_xlabel(f"Change in the {target.strip('()')} RMSE, %")
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Against no regularisation, with 95% intervals; orange ones exclude zero")
    return figure


def write_study(study: Study, path: PathLike) -> None:
    lead, alarming = verdict(study), bool(study.failures)
    if alarming:
        lead = f"{len(study.failures)} fits failed. {lead}"
    write_page(path, "Regularisation study", _sections(study), lead, alarming, command="study")


def pooled_table(pooled: PooledStudy) -> pd.DataFrame:
    rows = [
        (model, against, tables, f"{change:+.1%}", f"{low:+.1%} to {high:+.1%}", f"{p:.3f}")
        for model, against, tables, change, low, high, p in pooled.tests.to_numpy()
    ]
    columns = ["Method", "Against", "Tables", "Change", "95% interval", "p"]
    return pd.DataFrame(rows, columns=columns)


def pooled_verdict(pooled: PooledStudy) -> str:
    tests = pooled.tests.set_index(["model", "against"])
    if ANY_DIVERGENCE not in tests.index:
        return f"{len(pooled.studies)} tables were studied."
    return _effect(*tests.loc[ANY_DIVERGENCE, ["change", "low", "high"]])


def write_pooled_study(pooled: PooledStudy, folder: Path) -> None:
    """The pooled report, and each table's own in its folder."""
    for name, found in pooled.studies.items():
        write_study(found, folder / name / "report.html")
    text = (
        "Each table gives one ratio of standardised RMSEs, as a geometric mean over its runs. The "
        "intervals are from t-tests over the tables, and do not allow for testing many methods."
    )
    links = [(name, f"{quote(name)}/report.html") for name in pooled.studies]
    sections = [Section("Changes", [text], pooled_table(pooled)), Section("Tables", links=links)]
    path, lead = folder / "report.html", pooled_verdict(pooled)
    write_page(path, "Regularisation study", sections, lead, command="study")


def _sections(study: Study) -> Iterator[Section]:
    text = (
        f"The RMSE on test rows, as the mean of {study.design.runs} runs. {OVERALL} pools the "
        f"targets in their own units, and {STANDARDISED} in their standard deviations. In each "
        "run, every method's strengths and epoch were chosen on the validation rows."
    )
    yield Section("Errors", [text], rmse_table(study))
    text = (
        "Paired t-tests of the runs' overall RMSE. The plain p treats runs as independent, as the "
        "paper does. They share rows, so the corrected p and the intervals are the ones to quote. "
        "Neither allows for testing many pairs. tests.csv has each target's."
    )
    if len(study.tests):
        yield Section("Differences", [text], changes_table(study), [changes_figure(study)])
    if study.effects is not None:
        method, effects = study.effects
        subject = f"the first run's best network on validation rows ({method})"
        yield importance_section(effects, study.targets, study.axis, study.mean_spectrum, subject)
    choices = study.choices.query("strengths != ''")
    counts = choices.groupby(["model", "strengths"], sort=False).size()
    table = counts.rename_axis(["Method", "Strengths"]).reset_index(name="Runs")
    yield Section("The strengths chosen", table=table, folded=True)
    yield from range_sections(study.comparison, unfolded=None)
    failures = [f"Failed: {fit}. {error}" for fit, error in study.failures.items()]
    yield Section("Data and design", [*study.notes, *failures])
