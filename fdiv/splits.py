"""Splits of rows that keep each group whole."""

from collections.abc import Sequence

import numpy as np

Seed = int | Sequence[int] | None


def grouped_folds(groups: np.ndarray, labels: np.ndarray, folds: int, seed: Seed) -> np.ndarray:
    """A fold number for each row, the same within a group.

    Groups are dealt out in order of which labels they have, so that a rare label reaches every
    fold. With fewer groups than folds, each group is a fold.
    """
    names, member = np.unique(groups, return_inverse=True)
    missing = np.isnan(labels.reshape(len(labels), -1))
    has_label = np.array([np.bincount(member, ~column) > 0 for column in missing.T])
    rarest_last = has_label[np.argsort(-has_label.sum(1), kind="stable")]
    order = np.lexsort((np.random.default_rng(seed).permutation(len(names)), *rarest_last))
    return (np.argsort(order) % folds)[member]


def held_out_rows(
    groups: np.ndarray, labels: np.ndarray, fraction: float, seed: Seed
) -> np.ndarray:
    """Booleans for about this fraction of the groups, to tune or stop a fit on.

    Every target keeps a label outside them, so with very few groups there may be none.
    """
    position = grouped_folds(groups, labels, len(groups), seed)
    # Evenly spaced positions, starting with the second. The small term absorbs rounding.
    aside = ((position - 1) * fraction + 1e-9) % 1 < fraction
    known = ~np.isnan(labels.reshape(len(labels), -1))
    stranded = known[:, ~known[~aside].any(0)].any(1)
    return aside & ~np.isin(groups, groups[stranded])
