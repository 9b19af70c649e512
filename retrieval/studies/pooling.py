"""One study on several tables, with the tables as the unit of its tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retrieval.studies.designs import BASELINE, DIVERGENCE, Design
from retrieval.studies.results import STANDARDISED, Study
from retrieval.studies.statistics import paired_test
from retrieval.studies.studying import study
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing, plain
from retrieval.support.outputs import POOLED_STUDY, check_folder
from retrieval.tables import Source, read_table, write_csv

ANY_DIVERGENCE = f"with {DIVERGENCE}", "without"


@dataclass(frozen=True, eq=False)
class PooledStudy:
    """What :func:`pooled_study` found. Every error is the ``(standardised)`` RMSE on test rows.

    Attributes:
        studies: by the name of the table.
    """

    studies: dict[str, Study]

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The columns model, against, table and change: the mean ratio of errors, less 1.

        The model "with divergence" is every method that has it, against the same one without.
        """
        rows = []
        for table, found in self.studies.items():
            runs = found.runs[found.runs["target"] == STANDARDISED]
            logs = np.log(runs.pivot(index="run", columns="model", values="rmse")).mean()
            pairs = [(method, _without_divergence(method)) for method in found.methods]
            gaps = [logs[a] - logs[b] for a, b in pairs if a != b and b in logs]
            rows += [(*ANY_DIVERGENCE, table, np.mean(gaps))] if gaps else []
            others = [method for method in found.methods if method != BASELINE and BASELINE in logs]
            rows += [(method, BASELINE, table, logs[method] - logs[BASELINE]) for method in others]
        frame = pd.DataFrame(rows, columns=["model", "against", "table", "change"])
        return frame.assign(change=np.expm1(frame["change"].astype(float)))

    @cached_property
    def tests(self) -> pd.DataFrame:
        """For each model and what it is against: tables, change, its 95% low and high, and p."""
        rows = []
        for pair, own in self.changes.groupby(["model", "against"], sort=False):
            test = paired_test(np.log1p(own["change"].to_numpy()), overlap=0)
            rows.append((*pair, len(own), *np.expm1(test[:3]), test.p_plain))
        columns = ["model", "against", "tables", "change", "low", "high", "p"]
        return pd.DataFrame(rows, columns=columns)

    def write_tables(self, folder: PathLike) -> None:
        write_csv(self.changes, Path(folder, "changes.csv"))
        write_csv(self.tests, Path(folder, "tests.csv"))


def _without_divergence(method: str) -> str:
    return "+".join(part for part in method.split("+") if part != DIVERGENCE) or BASELINE


def named(
    paths: Sequence[Path], targets: Sequence[str], labels: PathLike | None = None
) -> dict[str, tuple[Source, str | Sequence[str]]]:
    """For :func:`pooled_study`: by its file's name, each table with those targets that it has."""
    tables: dict[str, tuple[Source, str | Sequence[str]]] = {}
    for path in paths:
        if plain(path.stem) in map(plain, tables):
            raise InputError(f"Two tables are named {path.stem}. Rename one.")
        columns = set(map(plain, read_table(path, labels=labels).columns))
        if not (own := [target for target in targets if plain(target) in columns]):
            raise InputError(f"{path} has none of the targets {listing(targets)}.")
        tables[path.stem] = path, own
    if lacking := [one for one in targets if all(one not in own for _, own in tables.values())]:
        raise InputError(f"No table has the target {listing(lacking)}.")
    return tables


def pooled_study(
    tables: Mapping[str, tuple[Source, str | Sequence[str]]],
    *,
    design: str | Design = "pooled",
    out: PathLike | None = None,
    **options: Any,
) -> PooledStudy:
    """Run :func:`retrieval.study` on each table, and test each method's effect over all of them.

    Args:
        tables: by a name, each table and its targets.
        design, options: as for :func:`retrieval.study`.
        out: a folder for the pooled tests, in which each table gets a folder of its name.
    """
    if len(tables) < 2:
        raise InputError("A pooled study needs at least two tables.")
    folder = check_folder(out, POOLED_STUDY, *(table for table, _ in tables.values()))
    found = PooledStudy(
        {
            name: study(table, targets, design=design, out=folder and folder / name, **options)
            for name, (table, targets) in tables.items()
        }
    )
    if folder is not None:
        found.write_tables(folder)
    return found
