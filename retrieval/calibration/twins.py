"""Evidence that rows are replicates: they share their labels, and have nearly the same spectrum."""

import numpy as np
import pandas as pd

from fdiv.treatments import normalise
from retrieval.regressors.rbf import squared_distances

_MOST_PROBES, _MOST_NEIGHBOURS = 300, 5000
_FEWEST_TIES = 4
# Spectra are near-identical if they are this many times closer than those of different samples.
_MUCH_CLOSER = 3.0
_LARGEST_CLASS = 2000


def label_agreement(classes: np.ndarray, labels: np.ndarray) -> float:
    """How much more often than by chance rows of one class have one label: Cohen's kappa.

    Args:
        classes: (rows,) numbers; a row with none has one of its own.
        labels: (rows, targets), NaN where missing.
    """
    kappas = []
    for column in labels.T:
        frame = pd.DataFrame({"class": classes, "label": column}).dropna()
        mates, agreeing, anywhere = (
            frame.groupby(by)["label"].transform("size") - 1
            for by in (["class"], ["class", "label"], ["label"])
        )
        if (mates > 0).any():
            chance = (anywhere / (len(frame) - 1)).mean()
            kappas.append(((agreeing / mates).mean() - chance) / max(1 - chance, 1e-9))
    return float(np.mean(kappas)) if kappas else 0.0


def label_scatter(classes: np.ndarray, labels: np.ndarray) -> float:
    """The fraction of the labels' variance that lies within classes, for the worst target."""
    frame = pd.DataFrame(labels)
    return float((frame.groupby(classes).var().mean() / frame.var()).max())


def neighbour_distances(spectra: np.ndarray, classes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(2, probes): from some of the rows to the nearest of their own class, and of any other."""
    random = np.random.default_rng(0)
    probes = random.permutation(rows)[:_MOST_PROBES]
    mates = np.flatnonzero(np.isin(classes, classes[probes]))
    others = np.union1d(mates, random.permutation(len(classes))[:_MOST_NEIGHBOURS])
    distances = np.sqrt(squared_distances(spectra[probes], spectra[others]))
    same = classes[probes, None] == classes[others]
    own = np.where(same & (probes[:, None] != others), distances, np.inf)
    return np.array([own.min(1), np.where(same, np.inf, distances).min(1)])


def are_near_identical(spectra: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the rows of a class are typically much closer to each other than to other rows."""
    tied = np.flatnonzero(pd.Series(classes).duplicated(keep=False))
    if len(tied) == 0 or len(np.unique(classes)) < 2:
        return False
    pairs = (neighbour_distances(x, classes, tied) for x in (spectra, normalise(spectra)[2]))
    return any(np.mean(_MUCH_CLOSER * own < other) > 0.5 for own, other in pairs)


def unnamed_replicates(spectra: np.ndarray, classes: np.ndarray, strict: bool) -> np.ndarray:
    """(2, links) pairs of rows that have the same labels, and not by coincidence.

    Near-identical spectra are always linked. Unless ``strict``, so are less alike ones where the
    table as a whole shows replicates: by runs of one label, or by nearest neighbours that share it.

    Args:
        spectra: (rows, channels).
        classes: (rows,) the same number for rows with the same labels.
        strict: whether to link only near-identical spectra.
    """
    _, classes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    # A large class, such as all the blanks, holds many samples.
    small = (counts > 1) & (counts <= max(2, len(classes) // 4))
    tied, links = np.flatnonzero(small[classes]), [np.empty((2, 0), int)]
    if len(tied) == 0:
        return links[0]
    is_telling = small.sum() >= _FEWEST_TIES and not strict

    follows = np.flatnonzero((classes[1:] == classes[:-1]) & small[classes[1:]])
    changes = np.sign(np.diff(classes))
    is_sorted = abs(changes.sum()) > 0.8 * np.abs(changes).sum()
    if is_telling and not is_sorted and len(follows) > 0.6 * (counts[small] - 1).sum():
        links.append(np.array([follows, follows + 1]))

    views = spectra, normalise(spectra)[2]
    found = [neighbour_distances(view, classes, tied) for view in views]
    best = int(np.argmax([np.mean(own < other) for own, other in found]))
    own, other = found[best]
    radius = np.median(other) / _MUCH_CLOSER
    has_twins = np.mean(own < other) > 0.6
    if is_telling and has_twins:
        radius = max(radius, _MUCH_CLOSER * np.median(own))
    usual = np.median(counts[classes[tied]])
    for number, rows in pd.Series(classes).groupby(classes).indices.items():
        if is_telling and has_twins and 1 < len(rows) <= usual:
            # Parting one noisy sample's scans would do more harm than joining two samples.
            links.append(np.array([rows[:-1], rows[1:]]))
        elif small[number] or (is_telling and has_twins and 1 < len(rows) <= _LARGEST_CLASS):
            near = squared_distances(views[best][rows], views[best][rows]) <= radius**2
            # Blanks may be so alike that all are near, which says nothing of which are replicates.
            near &= (near.sum(1) <= 2 * counts[small].max())[:, None]
            links.append(rows[np.array(np.nonzero(near & near.T))])
    return np.hstack(links)
