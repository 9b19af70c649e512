"""Does the divergence help? The reduced study on two real tables and three synthetic ones.

python experiments/regulariser_study.py --data DIR --out DIR

DIR holds libs/chemcam_compositions.csv, tables/glass.csv and tables/tecator.csv. It resumes. The
synthetic tables train and validate on noisy labels, and are scored against the true ones.
"""

from dataclasses import replace

import pandas as pd
import typer
from regulariser_data import NOISE, TARGETS, Data, Out, Quick, synthetic

import retrieval
from retrieval.report.study import changes, rmse_table, write_study
from retrieval.studies import DESIGNS, Study
from retrieval.studies.results import STANDARDISED

REAL = {"glass": "SiO2,Na2O,CaO", "tecator": "water,fat,protein"}
# Beside the explored weights, four of the paper's.
PAPER_WEIGHTS = [DESIGNS["paper"].candidates["divergence"][n] for n in (1, 7, 10, 11)]
DESIGN = replace(
    DESIGNS["reduced"],
    candidates={**DESIGNS["reduced"].candidates, "paper's weights": PAPER_WEIGHTS},
)


def summary(found: Study) -> pd.Series:
    """The unregularised CNN's standardised RMSE, then each method's change from it in %."""
    tests = changes(found, STANDARDISED).query("against == 'none'").set_index("model")
    texts = (100 * tests[["difference", "low", "high"]]).apply(
        lambda row: "{:+.0f} ({:+.0f} to {:+.0f})".format(*row), axis=1
    )
    return pd.concat([rmse_table(found).set_index("Method")[STANDARDISED][:1], texts])


def main(data: Data, out: Out, quick: Quick = False) -> None:
    """Compare the regularisers on five tables, and write each one's report and result tables."""
    design = replace(DESIGNS["quick"], runs=2, epochs=1) if quick else DESIGN
    tables = {name: (data / "tables" / f"{name}.csv", targets) for name, targets in REAL.items()}
    tables |= {f"noise-{noise}": (synthetic(data, noise, 0), TARGETS) for noise in NOISE}
    summaries = {}
    for name, (table, targets) in tables.items():
        found = retrieval.study(
            table, targets, design=design, out=out / name, instrument="none", announce=print
        )
        if name not in REAL:
            found = replace(found, labels=synthetic(data, "none", 0).labels(TARGETS))
            found.write_tables(out / name)
        write_study(found, out / name / "report.html")
        summaries[name] = summary(found)
        print(name, rmse_table(found).to_string(index=False), sep="\n")
    print(pd.DataFrame(summaries).to_string())


if __name__ == "__main__":
    typer.run(main)
