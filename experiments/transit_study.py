"""The benchmark of Forestano et al., sections 3-5, and our models beside it.

python experiments/transit_study.py --planets KNOWN.csv --planets CANDIDATES.csv --out DIR

Each part resumes where it stopped, and DIR/summary.md sets the results beside the paper's.
"""

import resource
import sys
import time
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from scipy.stats import gmean
from scripts import run
from transit_data import write_data_report

import retrieval
from retrieval import transit
from retrieval.comparison.comparing import PAPER_MODELS
from retrieval.comparison.results import Comparison
from retrieval.report.comparison import write_report
from retrieval.report.tables import three_figures

TARGETS = ["temperature", "log_H2O", "log_CO2", "log_CH4", "log_CO", "log_NH3"]
OUR_MODELS = ("kernel", "mlp", "auto")
SIGNAL_TO_NOISE = 7  # what Ariel's second tier is designed to reach
# Mean absolute errors under NL, from the predictions that the authors saved.
PAPER_ERRORS = {
    "pls": (119, 0.579, 0.345, 0.284, 0.361, 0.508),
    "svm": (41, 0.229, 0.087, 0.142, 0.132, 0.280),
    "knn": (62, 0.410, 0.264, 0.229, 0.404, 0.425),
    "dt": (183, 0.626, 0.493, 0.450, 0.496, 0.581),
    "rf": (100, 0.494, 0.312, 0.348, 0.363, 0.465),
    "vote": (45, 0.295, 0.160, 0.157, 0.246, 0.318),
    "stack": (34, 0.233, 0.092, 0.149, 0.147, 0.299),
    "xgb": (53, 0.263, 0.125, 0.151, 0.184, 0.291),
}
# The sums of the rows of the paper's table 1.
PAPER_SECONDS = dict(
    zip(PAPER_MODELS, (29.5, 10724, 241, 2.6, 1423, 22737, 37150, 1297), strict=True)
)


def main(
    out: Annotated[Path, typer.Option()],
    planets: Annotated[list[Path] | None, typer.Option(help="Default: made up.")] = None,
    opacity: Path | None = None,
    n: int = 60_000,
    seed: int = 1,
) -> None:
    def simulate(snr: float | None = None) -> retrieval.Table:
        return transit.simulate(
            n, planets=planets, opacity=opacity, paper=True, snr=snr, seed=seed
        ).table()

    def run(name: str, table: retrieval.Table, **options: object) -> Comparison:
        start = time.perf_counter()
        found = retrieval.compare(table, TARGETS, out=out / name, paper=True, folds=1, **options)
        write_report(found, out / name / "report.html")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak /= 1e9 if sys.platform == "darwin" else 1e6
        print(
            f"{name}: {len(found.results)} of {len(found.cells)} cells in "
            f"{(time.perf_counter() - start) / 60:.1f} min; peak so far {peak:.1f} GB",
            flush=True,
        )
        return found

    clean, every = simulate(), {"models": PAPER_MODELS + OUR_MODELS, "schemes": "NL"}
    grid = run("grid", clean, group="none")
    variants = {
        "Random split": [grid, run("ours", clean, group="none", models=OUR_MODELS, schemes="NL")],
        "Split by planet": [run("by_planet", clean, **every)],
        "By planet, with noise": [run("noisy", simulate(SIGNAL_TO_NOISE), **every)],
    }
    write_data_report(clean, TARGETS, out / "data.html")
    scores = {
        name: pd.concat([part.scores for part in parts]).query("scheme == 'NL'")
        for name, parts in variants.items()
    }
    tables = {
        "Errors under NL, ours (the paper's)": beside_the_paper(scores["Random split"]),
        "Geometric mean error over the best cell's, and seconds for all schemes": by_scheme(grid),
        "Geometric mean error under NL, over xgb's on the random split": by_variant(scores),
    }
    text = "\n".join(f"## {title}\n\n{markdown(table)}\n" for title, table in tables.items())
    (out / "summary.md").write_text(text, encoding="utf-8")
    print(text)


def beside_the_paper(scores: pd.DataFrame) -> pd.DataFrame:
    rows = {}
    for model, own in scores.groupby("model", sort=False):
        theirs = [f" ({value})" for value in PAPER_ERRORS.get(model, ())] or [""] * len(TARGETS)
        rows[model] = [three_figures(a) + b for a, b in zip(own["mae"], theirs, strict=True)]
        rows[model].append(f"{own['train_seconds'].iloc[0]:.1f}")
    return pd.DataFrame(rows, [*TARGETS, "Seconds"]).T


def by_scheme(grid: Comparison) -> pd.DataFrame:
    ranking = grid.ranking
    errors = ranking.pivot(index="model", columns="scheme", values="error")
    errors = errors.loc[list(PAPER_MODELS), grid.scores["scheme"].unique()].map("{:.2f}".format)
    seconds = ranking.groupby("model")["train_seconds"].sum().map("{:.0f}".format)
    return errors.assign(
        Seconds=seconds, **{"The paper's": pd.Series(PAPER_SECONDS).round().astype(int)}
    )


def by_variant(scores: dict[str, pd.DataFrame]) -> pd.DataFrame:
    errors = pd.DataFrame(
        {name: own.groupby("model", sort=False)["mae"].agg(gmean) for name, own in scores.items()}
    )
    return (errors / errors.loc["xgb"].iloc[0]).map("{:.2f}".format)


def markdown(table: pd.DataFrame) -> str:
    rows = [["Model", *table.columns], ["---", *["--:"] * table.shape[1]], *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


if __name__ == "__main__":
    run(main, __doc__, n=600)
