"""Fitting the extensions of a model, and weighing them by their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import softmax

from retrieval.support.names import find_name, split_names
from retrieval.support.progress import progress_bar
from retrieval.transit.forward.choices import CHEMISTRIES, PROFILES
from retrieval.transit.retrieving.detection import LEAST_LOG_BAYES_FACTOR
from retrieval.transit.retrieving.extensions import extensions_of
from retrieval.transit.retrieving.posterior import Posterior, summary_of
from retrieval.transit.retrieving.solving import PARTICLES, solve

PLAIN = "plain"
_AVERAGED_SAMPLES = 12_000
# A constraint describes the average if the models that find it have this much of the weight.
_AGREEMENT = 0.9


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """What :func:`compare_models` found.

    Attributes:
        posteriors: by the name of the model, with "plain" first.
    """

    posteriors: dict[str, Posterior]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model, the most probable first. They had equal probabilities before."""
        plain = self.posteriors[PLAIN].sampler
        rows = [
            {
                "model": name,
                "parameters": found.samples.shape[1],
                "log_evidence": found.sampler.log_evidence,
                "log_bayes_factor": found.sampler.log_evidence - plain.log_evidence,
                "error": np.hypot(found.sampler.log_evidence_error, plain.log_evidence_error),
                "error_factor": found.error_factor,
                "trusted": found.trusted,
            }
            for name, found in self.posteriors.items()
        ]
        table = pd.DataFrame(rows).sort_values("log_evidence", ascending=False, ignore_index=True)
        return table.assign(probability=softmax(table["log_evidence"]))

    @property
    def preferred(self) -> str:
        """The most probable model, if its log Bayes factor is at least 3, and else "plain"."""
        best = self.table.iloc[0]
        return best["model"] if best["log_bayes_factor"] >= LEAST_LOG_BAYES_FACTOR else PLAIN

    @cached_property
    def samples(self) -> pd.DataFrame:
        """What every model has, drawn from each by its probability. Gases are at 1 mbar."""
        random, parts = np.random.default_rng(0), []
        for name, probability in self._probabilities.items():
            own = self.posteriors[name].samples.join(self.posteriors[name].derived)
            count = round(probability * _AVERAGED_SAMPLES)
            parts.append(own.iloc[random.integers(len(own), size=count)])
        plain = self.posteriors[PLAIN]
        # A temperature or a radius means something else in each model.
        wanted = [*plain.problem.gases, *plain.derived, *plain.samples.columns.intersection(_BULK)]
        joined = pd.concat(parts, join="inner", ignore_index=True)
        return joined[[name for name in dict.fromkeys(wanted) if name in joined]]

    @property
    def summary(self) -> pd.DataFrame:
        """Of the :attr:`samples`, with the columns of :attr:`Posterior.summary`."""
        return summary_of(self.samples, {name: self._constraint(name) for name in self.samples})

    @property
    def verdict(self) -> str:
        if (name := self.preferred) == PLAIN:
            return "The data need no extension of the plain model."
        factor = self.table["log_bayes_factor"][0]
        return f"The data prefer the model with {name}, by a log Bayes factor of {factor:.1f}."

    @property
    def _probabilities(self) -> pd.Series:
        return self.table.set_index("model")["probability"]

    def _constraint(self, name: str) -> str:
        """By the models that fit this parameter. An abundance that is implied has no vote."""
        votes = {model: found.constraints.get(name) for model, found in self.posteriors.items()}
        logs = self.table.set_index("model")["log_evidence"][pd.Series(votes).dropna().index]
        weights = pd.Series(softmax(logs), logs.index).groupby(votes).sum()
        if weights.max() >= _AGREEMENT:
            return str(weights.idxmax())
        seen = weights.reindex(["measured", "lower limit", "tentative"]).sum()
        if weights.reindex(["measured", "lower limit"]).sum() >= _AGREEMENT:
            return "lower limit"
        return "tentative" if seen > 1 - _AGREEMENT else "unconstrained"


_BULK = ["log_metallicity", "c_to_o"]


def compare_models(
    plain: Posterior, extensions: str | Sequence[str] | None = None, progress: bool = True
) -> ModelComparison:
    """Fit the data of a retrieval again with each extension, and with the best ones together.

    Args:
        plain: from :func:`retrieve`. Its options, and its opacities' error, serve every model.
        extensions: their names. By default, every profile, chemistry and effect that it lacks.
        progress: whether to draw a bar on a terminal.
    """
    names = extensions_of(plain.problem)
    if extensions is not None:
        names = [find_name(name, names, "extension") for name in split_names(extensions)]
    particles, seed = plain.options.get("particles", PARTICLES), plain.options.get("seed", 0)
    posteriors = {PLAIN: plain}
    with progress_bar("Comparing", len(names) + 1, progress) as advance:

        def fit(*chosen: str) -> None:
            problem = plain.problem.extended(chosen)
            found = solve(problem, particles, seed, advance=advance, error=plain.opacity_error)
            posteriors[" + ".join(chosen)] = replace(found, options=plain.options)

        for name in names:
            fit(name)
        if len(favoured := _favoured(ModelComparison(posteriors).table)) > 1:
            fit(*favoured)
    return ModelComparison(posteriors)


def _favoured(table: pd.DataFrame) -> list[str]:
    """The extensions that the data prefer, with only the best of the profiles or chemistries."""
    names = list(table["model"][table["log_bayes_factor"] >= LEAST_LOG_BAYES_FACTOR])
    rivals = [[name for name in names if name in kind][1:] for kind in (PROFILES, CHEMISTRIES)]
    return [name for name in names if not any(name in worse for worse in rivals)]
