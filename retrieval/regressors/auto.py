"""The default model: whichever blend of pls, gp, kernel and mlp validates best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from retrieval.preprocessing.schemes import BY_SUM, NORMALISED, RAW, STANDARDISED, Scheme
from retrieval.preprocessing.steps import Chain
from retrieval.regressors.base import (
    Advance,
    Regressor,
    StandardisingRegressor,
    no_progress,
    part_of,
)
from retrieval.regressors.blending import blend_weights, describe_blend, precision_weights
from retrieval.regressors.folds import stopping_rows
from retrieval.regressors.gp import TUNING_SAMPLES, GaussianProcess
from retrieval.regressors.kernel import EXACT_ROWS, KernelRidge
from retrieval.regressors.networks import MLP
from retrieval.regressors.pls import PLS
from retrieval.regressors.views import has_totals

_KINDS: dict[str, type[Regressor]] = {
    "pls": PLS,
    "gp": GaussianProcess,
    "kernel": KernelRidge,
    "mlp": MLP,
}


@dataclass(eq=False, repr=False, kw_only=True)
class Auto(StandardisingRegressor):
    """For each target, a weighted average of tuned pls and the models that suit the table's size.

    Those are a Gaussian process up to 2000 rows, kernel ridge past 450 samples, and mlp past 2000
    rows. Each chooses its own transform. The weights come from groups that were left out: all in
    turn, or past 2000 rows 5-15% of them once.

    Attributes:
        members_: by name, the transform, the fitted model and the (targets,) weights of each
            member that has any weight.
    """

    random_state: int | None = 0

    folds = 10
    many_groups = 120
    chooses_transform = True

    def check_parameters(self) -> None:
        pass

    def trains_network(self, rows: int) -> bool:
        return rows > EXACT_ROWS

    def describe(self, targets: Sequence[str]) -> list[str]:
        names, weights = list(self.members_), np.array([m[2] for m in self.members_.values()])
        blends: dict[str, list[str]] = {}
        for target, column in zip(targets, weights.T, strict=True):
            blends.setdefault(describe_blend(names, column), []).append(target)
        notes = [f"Chosen for {', '.join(which)}: {blend}" for blend, which in blends.items()]
        for name, (chain, member, _) in self.members_.items():
            own = member.describe(targets) or [f"Transform: {chain.name}"]
            notes += [f"In {name}: {note[0].lower()}{note[1:]}" for note in own]
        return notes

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        self._fit(*self._standardised(X, y, groups), advance)
        return self

    def fitted_state(self) -> dict[str, Any]:
        members = {
            name: [chain.document(), member.get_params(), member.fitted_state(), weights]
            for name, (chain, member, weights) in self.members_.items()
        }
        return super().fitted_state() | {"members_": members}

    def restore(self, state: dict[str, Any]) -> Self:
        self.members_ = {
            name: (Chain.restore(chain), _KINDS[name](**settings).restore(fitted), weights)
            for name, (chain, settings, fitted, weights) in state["members_"].items()
        }
        return super().restore(state)

    def _fit(
        self,
        spectra: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        advance: Advance = no_progress,
    ) -> None:
        large = len(spectra) > EXACT_ROWS
        aside = stopping_rows(groups, labels, self.random_state) & large
        data = spectra[~aside], labels[~aside], groups[~aside]
        chains = (RAW, STANDARDISED, NORMALISED)
        scheme = Scheme((*chains, BY_SUM) if has_totals(spectra) else chains)
        efforts = _efforts(labels, groups)
        fits, residuals = {}, []
        for name, effort in efforts.items():
            member = _KINDS[name](random_state=self.random_state).suit(len(spectra))
            chain = member.fit_transformed(scheme, data, part_of(advance, effort))
            fits[name] = chain, member
            if aside.any():
                residuals.append(labels[aside] - member.predict(chain(spectra[aside])))
            elif isinstance(member, GaussianProcess | KernelRidge | PLS):
                residuals.append(member.residuals_)
        blend = blend_weights if len(spectra) > TUNING_SAMPLES else precision_weights
        weights = zip(fits, blend(np.array(residuals)), strict=True)
        self.members_ = {name: (*fits[name], weight) for name, weight in weights if weight.any()}

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        members = self.members_.values()
        return np.sum([w * member.predict(chain(spectra)) for chain, member, w in members], axis=0)


def _efforts(labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """The members to try, and each one's share of the work."""
    if len(labels) > EXACT_ROWS:
        return {"pls": 0.1, "kernel": 0.3, "mlp": 0.6}
    samples = pd.DataFrame(labels).assign(group=groups).drop_duplicates()
    # The process tunes itself on a limited number of samples, which it takes to be independent.
    if len(samples) > min(TUNING_SAMPLES, 1.5 * samples["group"].nunique()):
        return {"pls": 0.1, "gp": 0.5, "kernel": 0.4}
    return {"pls": 0.3, "gp": 0.7}
