"""The files of a retrieval: its summary, its samples and its report."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from retrieval.report.page import Section, write_page
from retrieval.report.transit_figures import corner_figure, fit_figure
from retrieval.support.files import PathLike, replacing
from retrieval.tables import write_csv
from retrieval.transit.retrieving.posterior import Posterior

FILES = _SUMMARY, _SAMPLES, _SIGNIFICANCE, _REPORT = (
    "summary.csv",
    "samples.csv",
    "significance.csv",
    "report.html",
)
# Jeffreys' scale, as Trotta (2008) gives it.
_EVIDENCE = {5.0: "strong", 2.5: "moderate", 1.0: "weak", -np.inf: "none"}


def findings_table(posterior: Posterior) -> pd.DataFrame:
    """Each parameter as a measurement, a limit, or neither."""
    rows = []
    for name, low, middle, high, upper, constraint in posterior.summary.itertuples(index=False):
        digits = int(np.clip(1 - np.floor(np.log10(max(high - low, 1e-9) / 2)), 0, 6))
        lower, number = posterior.samples[name].quantile(0.05), f"{{:.{digits}f}}".format
        value = {
            "measured": f"{number(middle)} +{number(high - middle)} -{number(middle - low)}",
            "upper limit": f"< {number(upper)}",
            "lower limit": f"> {number(lower)}",
        }.get(constraint, "")
        rows.append((name, constraint, value, posterior.problem.declared[name].unit))
    return pd.DataFrame(rows, columns=["Parameter", "Constraint", "Value", "Unit"])


def significance_table(factors: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            gas,
            f"{value:z.2f} ± {error:.2f}",
            next(word for least, word in _EVIDENCE.items() if value >= least)
            + ("" if converged else " (not converged)"),
        )
        for gas, value, error, converged in factors.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Gas", "ln Bayes factor", "Evidence for it"])


def write_retrieval(posterior: Posterior, folder: PathLike) -> None:
    """Write ``summary.csv``, ``samples.csv``, ``report.html`` and any ``significance.csv``."""
    tables = {_SUMMARY: posterior.summary, _SAMPLES: posterior.samples.astype(np.float32)}
    legend = (
        "A measurement is the median with its 68% interval, and a limit holds with 95%. Both are "
        "within this model: what it assumes, listed at the end, can move abundances by a dex."
    )
    sections = [
        Section("What is known", [legend], findings_table(posterior)),
        Section("The fit", figures=[fit_figure(posterior)]),
    ]
    if (factors := posterior.bayes_factors) is not None:
        tables[_SIGNIFICANCE] = factors.reset_index()
        text = "Each compares this model with the same one without the gas, under these priors."
        sections.append(Section("Significance", [text], significance_table(factors)))
    priors = [(name, str(prior)) for name, prior in posterior.problem.priors.items()]
    atmosphere = (
        "The atmosphere is isothermal and well mixed, of H2 and He with these gases, from 10 bar "
        f"to {posterior.problem.likelihood.model.top:g} bar."
    )
    sections += [
        Section("The posterior", figures=[corner_figure(posterior)]),
        Section(
            "What was assumed",
            [atmosphere, *posterior.notes],
            pd.DataFrame(priors, columns=["Parameter", "Prior"]),
        ),
    ]
    title = f"Retrieval of {', '.join(posterior.problem.observation.instruments)}"
    # All or none, so that a failure leaves an earlier fit's files together.
    with ExitStack() as stack:
        for name, table in tables.items():
            write_csv(table, stack.enter_context(replacing(Path(folder, name))))
        alarming = bool(posterior.doubts)
        write_page(
            Path(folder, _REPORT), title, sections, posterior.verdict, alarming, command="retrieve"
        )
    # An earlier fit's Bayes factors would pass for this one's.
    if factors is None:
        Path(folder, _SIGNIFICANCE).unlink(missing_ok=True)
