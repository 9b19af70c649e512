"""Bringing the documents of older model files up to today's format."""

from typing import Any

import numpy as np

from retrieval.calibration.error_scales import FLAT
from retrieval.preprocessing.filters import Derivative, SquareRoot
from retrieval.preprocessing.scaling import UnitVariance
from retrieval.preprocessing.schemes import RAW, SCHEMES
from retrieval.support.checkpoints import Document


def migrate(document: Document, version: int) -> None:
    """Change a document of any format version, in place."""
    if version < 2:  # There was one width for each target, and no upper limits.
        none = np.full(len(document["targets"]), -np.inf)
        flat = [FLAT] * len(none)
        document["intervals"] |= {"scales": flat, "knee": none, "least": none}
    if version < 3:
        document |= {"instrument": None, "totalled": ()}
    if version < 4:
        # The opacities were only a note, which those releases worded so.
        parts = (note.partition("Opacities: ") for note in document["notes"])
        document["opacities"] = [text for before, _, text in parts if not before]
        document |= {
            "reach": None,
            "probe": None,
            "examples": None,
            "ordinate": "",
            "standards": None,
            "suspects": [],
            "ranges": RAW.document(),
        }
        document["intervals"]["scatter"] = np.zeros(len(document["targets"]))
        # The brightness and the offset were the first two entries of the subspace's centre.
        shapes = document["familiarity"]["subspace"]
        levels, shapes["centre"] = np.split(shapes["centre"], [2])
        document["familiarity"] |= {"levels": levels, "shapes": shapes, "raw": None}
        for pipeline in document["pipelines"]:
            pipeline |= {"spectra": _chain(**pipeline["spectra"]), "correction": None}
            _move_scaling(pipeline["targets"], pipeline["fitted"])
            _chain_members(document["name"], pipeline["fitted"])
            if document["name"] == "cnn":  # It was the paper's network, without the additions.
                # Importing it loads Flax, which other models need not wait for.
                from retrieval.regressors.networks import PAPER_NETWORK

                pipeline["settings"] |= PAPER_NETWORK
                pipeline["fitted"] |= {"treatment_": "raw", "linear_": None}


def _chain(transform: str, **state: Any) -> Document:
    """A transform was a name, with the mean and scale of any features that it standardised."""
    chain = SCHEMES[transform].transforms[0].document()
    for step in chain["steps"]:
        if step[0] == "Standardise":
            step[1] = step[1] | state
    return chain


def _move_scaling(targets: Document, fitted: Document) -> None:
    """Targets were standardised twice. The pipeline's scaling becomes part of the regressor's."""
    mean, scale = targets.pop("mean"), targets.pop("scale")
    offset, factor = (
        ("intercept_", "coef_") if "coef_" in fitted else ("target_mean_", "target_scale_")
    )
    fitted[offset], fitted[factor] = fitted[offset] * scale + mean, (fitted[factor].T * scale).T


def _chain_members(name: str, fitted: Document) -> None:
    if name == "auto":
        for kind, member in fitted["members_"].items():
            member[0] = _chain(**member[0])
            _chain_members(kind, member[2])
    if name == "kernel":
        for member in fitted["members_"]:
            transform, root, order, window, standardised = member["view"]
            view = SCHEMES[transform].transforms[0]
            view = view.then(SquareRoot()) if root else view
            view = view.then(Derivative(order, window)) if order else view
            member["view"] = view.then(UnitVariance(standardised, member.pop("scale"))).document()
