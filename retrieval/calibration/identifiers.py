"""The columns that say which sample a row is, and what the names in them have in common."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from retrieval.support.names import plain
from retrieval.tables.channels import names_samples
from retrieval.tables.table import Table, keys

_MEASURED = r"[<>]? ?[-+]?\d*[.,]\d+(e[-+]?\d+)? ?%?"
_LAST_WORD = r"[\W_]*(\d+|[^\W\d_]+)[\W_]*$"
_ROWS_TO_JUDGE = 200
# Enough for a date, a time and a file's ending.
_MOST_SUFFIXES = 8


def identifying_columns(table: Table, targets: Sequence[str]) -> pd.DataFrame:
    """Those that name the samples, and all others of text or whole numbers, but for the targets."""
    samples, wanted = set(table.sample_columns()), set(map(plain, targets))

    def identifies(name: str, column: pd.Series) -> bool:
        if name in samples:
            return True
        text = pd.Series(keys(column.dropna().iloc[:_ROWS_TO_JUDGE]), dtype="str")
        is_stated_opacity = name == "opacity" and "planet_radius" in table.columns
        measured = (
            text.str.fullmatch(_MEASURED).any()
            and text.str.fullmatch(f"{_MEASURED}|-?\\d*").mean() > 0.5
        )
        return bool((text != "").any() and not measured and not is_stated_opacity)

    chosen = [plain(n) not in wanted and identifies(n, c) for n, c in table.columns.items()]
    return table.columns.loc[:, np.array(chosen, bool)]


def sample_names(table: Table, targets: Sequence[str]) -> np.ndarray:
    """(rows,) each row's name as written, or "" if the table has none."""
    # A nameless column of numbers is a saved row number.
    columns = identifying_columns(table, targets).items()
    usable = [column for name, column in columns if name or not keys(column)[0].isdigit()]
    likely = [column for column in usable if names_samples(str(column.name))]
    likely = likely or [column for column in usable if column.nunique() > len(table) / 10 + 1]
    if not likely:
        return np.full(len(table), "")
    best = max(likely, key=pd.Series.nunique)
    return np.where(keys(best) == "", "", best.astype(str).to_numpy(str))


def stems(names: np.ndarray) -> Iterator[np.ndarray]:
    """The names, and then with ever more of their last words or numbers cut: R01_1, R01, R."""
    distinct, inverse = np.unique(names, return_inverse=True)
    text = pd.Series(distinct, dtype=object)
    yield names
    for _ in range(_MOST_SUFFIXES):
        text = text.str.replace(_LAST_WORD, "", regex=True)
        if text[text != ""].nunique() < 2:
            return
        yield text.to_numpy()[inverse]


def merged_identifiers(columns: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    """A row for each group, with the start that its rows' values share: R01 for R01_1 and R01_2."""

    def shared(values: pd.Series) -> str:
        texts = values.fillna("").astype(str).tolist()
        if len(set(map(plain, texts))) == 1:
            return texts[0]
        start = "".join(
            c[0] for c in takewhile(lambda c: len(set(c)) == 1, zip(*texts, strict=False))
        )
        # Scans numbered 10 and 11 share a digit that is no part of the sample's name.
        is_split = all(text[len(start) :][:1].isdigit() for text in texts)
        return (start.rstrip("0123456789") if is_split else start).rstrip(" _-.#(")

    merged = (
        columns.groupby(groups).agg(shared)
        if len(columns.columns)
        else columns.iloc[: groups.max() + 1]
    )
    return merged.loc[:, (merged != "").any().to_numpy()]
