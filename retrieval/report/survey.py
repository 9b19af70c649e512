"""The report of a survey."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binom

from retrieval.report.figures import BLUE, GREY, ORANGE
from retrieval.report.page import Section, write_page
from retrieval.support.files import PathLike
from retrieval.transit.surveys import Survey

_MOST_LISTED = 300
_CONSTRAINTS = ("measured", "upper limit", "lower limit", "tentative", "unconstrained")


def verdict(survey: Survey) -> str:
    planets, skipped = survey.planets, len(survey.skipped)
    trusted, piled = (
        planets["trusted"].sum(),
        (planets["trusted"] & (planets["warnings"] > 0)).sum(),
    )
    caution = f", though {piled} of them pile up against a prior's edge" if piled else ""
    rest = f"Not trusted: {len(planets) - trusted - skipped}. Skipped: {skipped}."
    return f"{trusted} of {len(planets)} planets are trusted{caution}. {rest}"


def methods_table(survey: Survey) -> pd.DataFrame:
    """How many planets each way of sampling served, and how well."""
    groups = survey.planets.groupby("method")
    rows = [
        (
            name,
            len(own),
            own["trusted"].sum(),
            f"{own['effective_samples'].median():.0f}".replace("nan", ""),
        )
        for name, own in sorted(groups, key=lambda group: -len(group[1]))
    ]
    return pd.DataFrame(rows, columns=["Method", "Planets", "Trusted", "Median effective samples"])


def write_survey(survey: Survey, path: PathLike) -> None:
    alarming = survey.planets["trusted"].mean() < 0.5
    write_page(
        path,
        "Survey of atmospheres",
        _sections(survey),
        verdict(survey),
        alarming,
        command="survey",
    )


def _sections(survey: Survey) -> Iterator[Section]:
    trusted = survey.summary[survey.summary["trusted"]]
    gases = next(iter(survey.problems.values())).gases
    if gases and len(trusted):
        counts = pd.crosstab(trusted["parameter"], trusted["constraint"])
        counts = counts.reindex(index=list(gases), columns=_CONSTRAINTS, fill_value=0)
        text = (
            "Trusted planets only. Dots are medians with 68% intervals, and triangles are 95% "
            "limits. A tentative or unconstrained gas is counted, but not drawn."
        )
        table = counts.rename(columns=str.capitalize).reset_index(names="Gas")
        yield Section("The population", [text], table, [population_figure(survey, gases)])

    doubted = survey.planets[survey.planets["warnings"] != 0].sort_values("trusted", kind="stable")
    text = (
        "Don't quote an untrusted planet. One that piles up against a prior's edge may need a "
        "wider prior. planets.csv has every verdict, and "
        "--detail writes a planet's fit and corner plot."
    )
    table = doubted[["planet", "trusted", "verdict"]][:_MOST_LISTED].rename(columns=str.capitalize)
    if len(table):
        yield Section(
            f"Planets needing attention: {len(doubted)}", [text], table, folded=len(table) > 15
        )

    if len(calibration := survey.model.calibration):
        text = (
            f"On {calibration['planets'].iloc[0]} planets simulated from the priors. A grey band "
            "holds 95% of the coverages that chance allows. Intervals as wide as the prior's own "
            "(dashed) would cover too, so read the two panels together."
        )
        yield Section("Calibration", [text], figures=[calibration_figure(calibration)])
    text = (
        "The network's draws are weighed by the true likelihood. Where that leaves under 400 "
        "effective samples, the network is adapted to the heaviest draws. Failing that they are "
        "tempered, and if none is possible the full sampler starts afresh."
    )
    yield Section("How the answers were checked", [text], methods_table(survey))
    names = next(iter(survey.problems.values())).priors
    priors = [(name, survey.shared_priors.get(name, "each planet's own")) for name in names]
    yield Section(
        "What was assumed", survey.notes, pd.DataFrame(priors, columns=["Parameter", "Prior"])
    )


def population_figure(survey: Survey, gases: dict[str, str]) -> Figure:
    """Each gas against the fitted temperature, with limits drawn as limits."""
    summary = survey.summary[survey.summary["trusted"]].set_index("planet")
    columns = min(len(gases), 4)
    rows = -(-len(gases) // columns)
    figure = Figure(figsize=(max(6, 2.75 * columns), 2.7 * rows + 0.9), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    names = summary.index.unique()
    kelvin = pd.Series([survey.temperature(name) for name in names], names)
    size = 2.5 if len(names) > 100 else 5
    for panel, gas in zip(panels, gases, strict=False):
        own = summary[summary["parameter"] == gas]
        measured, upper, lower = (own[own["constraint"] == kind] for kind in _CONSTRAINTS[:3])
        floors = [survey.samples(name)[gas].quantile(0.05) for name in lower.index]
        panel.plot(
            kelvin[upper.index],
            upper["upper95"],
            "v",
            color=GREY,
            ms=size,
            alpha=0.6,
            label="upper limit",
        )
        panel.plot(kelvin[lower.index], floors, "^", color=ORANGE, ms=size, label="lower limit")
        panel.vlines(
            kelvin[measured.index], measured["p16"], measured["p84"], BLUE, alpha=0.4, lw=0.7
        )
        panel.plot(
            kelvin[measured.index], measured["p50"], "o", color=BLUE, ms=size, label="measured"
        )
        panel.set_title(gases[gas])
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[max(0, len(gases) - columns) : len(gases)]:
        panel.set_xlabel("Fitted temperature (K)")
        panel.tick_params(labelbottom=True)
    for panel in panels[::columns]:
        panel.set_ylabel("log10 mixing ratio")
    for panel in panels[len(gases) :]:
        panel.remove()
    handles = panels[0].get_legend_handles_labels()
    figure.legend(
        *handles, loc="outside lower center", ncols=3, frameon=False, markerscale=7 / size
    )
    figure.suptitle("Abundances against temperature")
    return figure


def calibration_figure(calibration: pd.DataFrame) -> Figure:
    """Each parameter's coverage beside the width of its intervals."""
    names, count = list(calibration["parameter"].unique()), calibration["planets"].iloc[0]
    figure = Figure(figsize=(10, 1.6 + 0.27 * len(names)), layout="constrained")
    held, wide = figure.subplots(1, 2, sharey=True)
    heights = -np.arange(len(names))
    for (answer, level), own in calibration.groupby(["answer", "level"]):
        checked, colour = answer == "checked", BLUE if level < 0.9 else ORANGE
        style = {"color": colour, "fillstyle": "full" if checked else "none"}
        label = f"{level:.0%}, {'checked' if checked else 'network alone'}"
        held.plot(own["coverage"], heights, "o", **style, label=label)
        wide.plot(own["width"], heights, "o", **style)
        if checked:
            held.axvspan(
                *np.divide(binom.interval(0.95, count, level), count), color=GREY, alpha=0.2, lw=0
            )
            wide.axvline(level, color=colour, linestyle="--", linewidth=0.8)
    held.set_yticks(heights, names)
    held.set_xlabel("Fraction of intervals that hold the truth")
    wide.set(xlabel="Median width, as a fraction of the prior", xlim=(0, 1))
    for panel in (held, wide):
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle("Coverage and width of the central intervals")
    return figure
