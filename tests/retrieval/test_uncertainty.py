import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.calibration.intervals import conformal_quantiles


@given(st.integers(1, 200), st.integers(1, 99))
def test_single_rows_give_the_textbook_order_statistic(rows, percent):
    scores = np.random.default_rng(rows).random(rows)
    expected = np.append(np.sort(scores), np.inf)[math.ceil((rows + 1) * percent / 100) - 1]
    assert conformal_quantiles(scores, np.arange(rows), np.array([percent / 100])) == expected


def test_replicates_and_missing_scores_add_no_weight():
    scores, levels = np.random.default_rng(0).random(30), np.array([0.5, 0.9, 0.99])
    rows = np.r_[np.arange(30), np.zeros(500, int)]
    np.testing.assert_array_equal(
        conformal_quantiles(np.append(scores[rows], np.nan), np.append(rows, 99), levels),
        conformal_quantiles(scores, np.arange(30), levels),
    )


def test_a_new_group_is_covered_when_large_groups_are_the_easy_ones():
    random, covered = np.random.default_rng(0), []
    for _ in range(2000):
        errors = random.random(40)
        groups = np.repeat(np.arange(39), np.where(errors[:39] < 0.5, 20, 1))
        covered.append(errors[39] <= conformal_quantiles(errors[groups], groups, np.array([0.9])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)
