"""The files of a retrieval: its report, and the tables and figures that a paper needs."""

import io
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import h5netcdf
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retrieval.report import findings
from retrieval.report.figures import figure_bytes
from retrieval.report.findings import findings_table
from retrieval.report.interpretation import (
    contributions_figure,
    probed_range,
    profile_figure,
    spectrum_figure,
)
from retrieval.report.page import Picture, Section, write_page
from retrieval.report.transit_figures import corner_figure, fit_figure
from retrieval.sampling.samples import RUNS
from retrieval.support.files import PathLike, replacing
from retrieval.support.outputs import RETRIEVAL
from retrieval.tables import write_csv
from retrieval.transit.retrieving import runs
from retrieval.transit.retrieving.comparing import ModelComparison
from retrieval.transit.retrieving.interpreting import Interpretation
from retrieval.transit.retrieving.posterior import Posterior

_REPORT = "report.html"


class _Drawn(NamedTuple):
    pdf: bytes
    picture: Picture


def write_retrieval(found: Posterior | ModelComparison, folder: PathLike) -> None:
    """Write ``report.html`` and the files beside it. A comparison's are of its preferred model."""
    comparison = found if isinstance(found, ModelComparison) else None
    posterior = found if isinstance(found, Posterior) else found.posteriors[found.preferred]
    # The model is compiled on one core, while the figures that need none are drawn on another.
    with ThreadPoolExecutor(1) as thread:
        interpreting = thread.submit(Interpretation.of, posterior)
        figures = _drawn(fit=fit_figure(posterior), corner=corner_figure(posterior))
        result = json.dumps(findings.result_document(posterior, comparison), indent=1)
    views = interpreting.result()
    figures |= _drawn(
        spectrum=spectrum_figure(posterior, views),
        contributions=contributions_figure(posterior, views),
        profile=profile_figure(views),
    )
    tables = _tables(posterior, views, comparison)
    contents = {f"{name}.pdf": figure.pdf for name, figure in figures.items()}
    contents["posterior.nc"] = _netcdf(posterior.all_samples)
    contents["table.tex"] = findings.latex_table(posterior).encode()
    contents["result.json"] = result.encode()
    if posterior.options:
        tables[runs.DATA_FILE] = runs.run_data(posterior)
        contents[runs.RUN_FILE] = runs.run_text(found).encode()
    pictures = {name: figure.picture for name, figure in figures.items()}
    sections = _sections(posterior, views, pictures, comparison)
    title = f"Retrieval of {', '.join(posterior.problem.observation.instruments)}"
    # All or none, so that a failure leaves an earlier fit's files together.
    with ExitStack() as stack:
        for name, table in tables.items():
            write_csv(table, stack.enter_context(replacing(Path(folder, name))))
        for name, content in contents.items():
            stack.enter_context(replacing(Path(folder, name))).write_bytes(content)
        lead, alarming = verdict(found), bool(posterior.doubts)
        write_page(Path(folder, _REPORT), title, sections, lead, alarming, command="retrieve")
    # What only an earlier fit wrote would pass for this one's.
    for name in RETRIEVAL.keys() - {*tables, *contents, _REPORT}:
        if (path := Path(folder, name)).is_file() and RETRIEVAL[name].recognises(path):
            path.unlink()


def verdict(found: Posterior | ModelComparison) -> str:
    if isinstance(found, Posterior):
        return found.verdict
    return f"{found.verdict} {found.posteriors[found.preferred].verdict}"


def _drawn(**figures: Figure) -> dict[str, _Drawn]:
    return {
        name: _Drawn(figure_bytes(figure, "pdf"), Picture.of(figure))
        for name, figure in figures.items()
    }


def _tables(
    posterior: Posterior, views: Interpretation, comparison: ModelComparison | None
) -> dict[str, pd.DataFrame]:
    tables = {
        "summary.csv": posterior.summary,
        "samples.csv": posterior.all_samples.astype(np.float32),
        "spectrum.csv": views.fitted,
        "fine_spectrum.csv": views.fine,
        "contributions.csv": views.contributions.assign(opaque_bar=views.probed["pressure_bar"]),
        "profile.csv": views.profile,
    }
    if posterior.bayes_factors is not None:
        tables["significance.csv"] = posterior.bayes_factors.reset_index()
    if comparison is not None:
        summaries = {name: one.summary for name, one in comparison.posteriors.items()}
        every = pd.concat({"averaged": comparison.summary} | summaries, names=["model"])
        tables |= {"models.csv": comparison.table, "model_summaries.csv": every.reset_index(0)}
    return tables


def _sections(
    posterior: Posterior,
    views: Interpretation,
    figures: dict[str, Picture],
    comparison: ModelComparison | None,
) -> Iterator[Section]:
    if comparison is not None:
        text = "Each Bayes factor is against the plain model, and depends on the priors."
        yield Section("The models", [text], findings.models_table(comparison))
        text = (
            "Each model counts by its probability, and gases are at 1 mbar. The rest of this page "
            f"is of one model: {comparison.preferred}."
        )
        yield Section("Averaged over the models", [text], findings.averaged_table(comparison))
    legend = (
        "A measurement is the median with its 68% interval, and a limit holds with 95%. Both are "
        "within this model: what it assumes, listed at the end, can move abundances by a dex. A "
        "tentative gas is not a detection.",
        "The intervals include the opacities' own error. For a gas that is seen, 'From opacities' "
        "is the standard deviation that it alone would give, and 'ln B' is the log Bayes factor.",
    )
    yield Section("What is known", legend, findings_table(posterior))
    yield Section(
        "The fit", figures=[figures[name] for name in ("fit", "spectrum", "contributions")]
    )
    if posterior.bayes_factors is not None:
        text = "Each compares this model with the same one without the gas, under these priors."
        yield Section("Significance", [text], findings.significance_table(posterior.bayes_factors))
    text = "The spectrum probes {:.1g} to {:.1g} bar. Beyond that, the profile is the model's own."
    yield Section(
        "The profile", [text.format(*probed_range(views.probed))], figures=[figures["profile"]]
    )
    yield Section("The posterior", figures=[figures["corner"]])
    priors = [(name, str(prior)) for name, prior in posterior.problem.priors.items()]
    table = pd.DataFrame(priors, columns=["Parameter", "Prior"])
    yield Section("What was assumed", posterior.notes, table)


def _netcdf(samples: pd.DataFrame) -> bytes:
    """In ArviZ's layout. Equal parts of the samples, which follow each other, are its chains."""
    draws = len(samples) // RUNS
    with h5netcdf.File(content := io.BytesIO(), "w") as file:
        group = file.create_group("posterior")
        group.attrs["inference_library"] = "spectral-retrieval"
        group.dimensions = {"chain": RUNS, "draw": draws}
        for name, count in (("chain", RUNS), ("draw", draws)):
            group.create_variable(name, (name,), data=np.arange(count))
        for name, column in samples.items():
            values = column.to_numpy()[: RUNS * draws].reshape(RUNS, draws)
            group.create_variable(name, ("chain", "draw"), data=values)
    return content.getvalue()
