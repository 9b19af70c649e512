import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fdiv.splits import grouped_folds, held_out_rows
from retrieval import Table
from retrieval.calibration.replicates import group_rows
from retrieval.regressors.folds import out_of_fold

NAN = np.nan
SPECTRA = np.random.default_rng(0).normal(size=(9, 4))[[0, 1, 2, 3, 4, 5, 6, 7, 1]]
TABLE = Table.from_arrays(
    SPECTRA,
    columns={
        "Sample": ["a", "A", "", "", "b", "c", "d", "e", "f"],
        "A": [1, 2, 3, 3, 5, 5, 7, 7, 9],
        "B": [1.5, 2.5, 3.5, 4.5, 5.5, 5.5, NAN, NAN, 9.5],
        "shot": range(9),
        "site": list("xyzzuvwst"),
    },
)


def partition(groups):
    return sorted(rows for g in set(groups) if len(rows := list(np.flatnonzero(groups == g))) > 1)


@pytest.mark.parametrize("targets", [["A", "B"], ["A"]])
def test_names_spectra_and_labels_join_rows_in_chains(targets):
    grouping = group_rows(TABLE, targets)
    assert partition(grouping.groups) == [[0, 1, 8], [4, 5]]
    assert (
        str(grouping)
        == "6 groups, by the column 'Sample' and identical spectra and identical labels"
    )


def test_a_named_column_or_none():
    assert partition(group_rows(TABLE, ["A", "B"], "site").groups) == [[1, 8], [2, 3]]
    assert partition(group_rows(TABLE, ["A", "B"], "none").groups) == []


@given(st.integers(0, 10**6))
def test_folds_keep_groups_whole_and_spread_a_rare_label(seed):
    groups = np.random.default_rng(seed).permutation(200) % 50
    labels = np.column_stack([np.ones(200), np.where(groups < 10, 1, NAN)])
    fold = grouped_folds(groups, labels, 5, seed)
    assert all(len(set(fold[groups == group])) == 1 for group in range(50))
    assert np.bincount(fold).tolist() == [40] * 5
    assert np.bincount(fold[groups < 10]).tolist() == [8] * 5


@given(st.integers(0, 10**6), st.floats(0.02, 0.9))
def test_any_fraction_of_whole_groups_is_held_out(seed, fraction):
    groups = np.random.default_rng(seed).permutation(300) % 100
    aside = held_out_rows(groups, np.ones(300), fraction, seed)
    assert not set(groups[aside]) & set(groups[~aside])
    assert aside.mean() == pytest.approx(fraction, abs=0.011)


def test_folds_that_are_not_tested_are_blank():
    fold = np.array([2, 0, 1, 0])
    found = out_of_fold(lambda number, held: 10 * number + np.flatnonzero(held), fold, tested=2)
    np.testing.assert_array_equal(found, [NAN, 1, 12, 3])
