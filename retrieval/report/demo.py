"""The worked examples on synthetic rocks and simulated planets, and their reports."""

from pathlib import Path

import numpy as np
import pandas as pd

from retrieval.calibration.scores import score
from retrieval.calibration.training import train
from retrieval.comparison.comparing import compare
from retrieval.libs.synthetic import OXIDES, synthetic_rocks
from retrieval.report.comparison import ranking_table, write_report
from retrieval.report.figures import parity_figure, save_figure, spectra_figure
from retrieval.report.page import Section, write_page
from retrieval.report.tables import ERRORS_LEGEND, error_table, three_figures
from retrieval.support import outputs
from retrieval.tables import write_csv, write_table
from retrieval.transit import simulate
from retrieval.transit.gases import PAPER_RANGES

PLANETS = "planets"  # the second example's folder, within the first's
_ROCKS = outputs.spectra(["sample", *OXIDES])
FILES = {
    "synthetic_training.csv": _ROCKS,
    "synthetic_test.csv": _ROCKS,
    "synthetic.model": outputs.MODEL,
    "synthetic_predictions.csv": outputs.PREDICTIONS,
    "synthetic_predictions.png": outputs.containing("Matplotlib", ".png"),
    "report.html": outputs.page("demo", "Oxides from synthetic spectra"),
    f"{PLANETS}/simulated.csv": outputs.SIMULATED,
    **{f"{PLANETS}/{name}": kind for name, kind in outputs.COMPARISON.items()},
}
_TRAINING_ROCKS, _TEST_ROCKS, _REPLICATES = 240, 80, 2
_PLANET_MODELS = ("pls", "svm", "knn", "xgb", "mlp")
# The usual training would take half of the demo's time.
_BRIEF = {"mlp": {"epochs": 30}}


def planets_demo(folder: Path, count: int) -> pd.DataFrame:
    """Write simulated spectra and a comparison of models on them; return the ranking as text."""
    table = simulate(count).table()
    write_table(table, folder / "simulated.csv")
    targets = ["temperature", *(f"log_{gas}" for gas in PAPER_RANGES)]
    found = compare(
        table, targets, models=_PLANET_MODELS, schemes="NL", folds=1, settings=_BRIEF, out=folder
    )
    write_report(found, folder / "report.html")
    return ranking_table(found)


def rocks_demo(folder: Path, label_noise: float, epochs: int | None) -> pd.DataFrame:
    """Write the tables, a model, its predictions and a report; return the test scores as text."""
    rocks = synthetic_rocks(
        _TRAINING_ROCKS + _TEST_ROCKS, replicates=_REPLICATES, label_noise=label_noise
    )
    is_test = np.arange(len(rocks)) >= _TRAINING_ROCKS * _REPLICATES
    training, test = rocks.take(~is_test), rocks.take(is_test)
    model = train(training, OXIDES, model="cnn", settings={"epochs": epochs})
    baseline = train(training, OXIDES, model="pls")
    predictions, labels = model.predict(test), test.labels(OXIDES)
    scores = score(labels, predictions, OXIDES)
    baseline_scores = score(labels, baseline.predict(test), OXIDES)
    table = pd.DataFrame(
        {
            "Oxide": OXIDES,
            "RMSE of cnn": scores["rmse"].map(three_figures),
            "RMSE of pls": baseline_scores["rmse"].map(three_figures),
            "In cnn's 90% interval": scores["coverage"].map("{:.0%}".format),
        }
    )
    # No oxide here has a line at 670.8 nm, where lithium does.
    line = np.exp(-(((test.axis.centres - 670.8) / 0.6) ** 2))
    doped = model.predict(test.spectra + 0.2 * test.spectra.max(1, keepdims=True) * line)

    parity = parity_figure(labels, predictions, OXIDES, "Synthetic test rocks (wt%)")
    silica = training.labels(["SiO2"])[:, 0]
    shown = np.argsort(silica)[[0, len(silica) // 2, -1]]
    names = [f"{silica[row]:.0f} wt% SiO2" for row in shown]
    sections = [
        Section(
            "Predictions for new rocks",
            [
                f"The CNN predicts {len(test)} synthetic spectra of {_TEST_ROCKS} rocks that took "
                "no part in training or calibration. The bars are 90% intervals, and "
                f"{scores['coverage'].mean():.0%} of them hold the label.",
                f"It flags {predictions['unfamiliar'].mean():.0%} of these spectra as unfamiliar, "
                f"and {doped['unfamiliar'].mean():.0%} once a lithium line is added to them.",
            ],
            table,
            [parity],
        ),
        Section(
            "The synthetic data",
            [
                "These are not measurements. Each spectrum is a sum of emission lines whose "
                "strengths depend on the whole rock, with photon noise. The labels have an error "
                f"of {label_noise:.0%} of each oxide's standard deviation."
            ],
            figures=[spectra_figure(training.take(shown), names, "Three synthetic spectra")],
        ),
        Section(
            "Training and its held-out errors", [*model.notes, ERRORS_LEGEND], error_table(model)
        ),
        Section("Next", links=[("Models compared on simulated planets", f"{PLANETS}/report.html")]),
    ]
    write_table(training, folder / "synthetic_training.csv")
    write_table(test, folder / "synthetic_test.csv")
    model.save(folder / "synthetic.model")
    write_csv(predictions, folder / "synthetic_predictions.csv")
    save_figure(parity, folder / "synthetic_predictions.png")
    title = "Oxides from synthetic spectra of rocks"
    write_page(folder / "report.html", title, sections, command="demo")
    return table
