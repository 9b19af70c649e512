"""A retrieval's findings as tables for people, as LaTeX, and as plain values for programs."""

import re
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from retrieval.transit.retrieving.comparing import ModelComparison
from retrieval.transit.retrieving.posterior import Posterior

# Jeffreys' scale, as Trotta (2008) gives it.
_EVIDENCE = {5.0: "strong", 2.5: "moderate", 1.0: "weak", -np.inf: "none"}
_TEXT = {"interval": "{} +{} -{}", "upper limit": "< {}", "lower limit": "> {}"}
_LATEX = {"interval": "${}^{{+{}}}_{{-{}}}$", "upper limit": "$< {}$", "lower limit": "$> {}$"}
_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "µ": r"$\mu$"}
_ESCAPES |= {"<": "$<$", ">": "$>$"} | {mark: "\\" + mark for mark in "&%$#_{}"}


def findings_table(posterior: Posterior) -> pd.DataFrame:
    """Each parameter as a measurement, a limit, or neither.

    For a gas that is seen, the table also has the width that the opacities' error alone gives it,
    and its log Bayes factor.
    """
    rows = []
    for name, constraint in posterior.constraints.items():
        value = _value(posterior.all_samples[name], constraint, _TEXT)
        width, factor = "", ""
        if name in posterior.evidences:
            width = f"± {posterior.opacity_widths.get(name, 0):.2f}"
            factor = f"{posterior.evidences[name].log_bayes_factor:.1f}"
        rows.append((name, constraint, value, posterior.declared[name].unit, width, factor))
    columns = ["Parameter", "Constraint", "Value", "Unit", "From opacities", "ln B"]
    table = pd.DataFrame(rows, columns=columns)
    return table if posterior.evidences else table[columns[:-2]]


def significance_table(factors: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            gas,
            f"{value:z.2f} ± {error:.2f}",
            _strength(value) + ("" if sure else " (not converged)"),
        )
        for gas, value, error, sure in factors.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Gas", "ln Bayes factor", "Evidence for it"])


def models_table(comparison: ModelComparison) -> pd.DataFrame:
    rows = [
        (
            row.model,
            f"{row.log_bayes_factor:z.1f}",
            f"{row.error:.2f}",
            _strength(row.log_bayes_factor),
            f"{row.probability:.3f}",
            "yes" if row.trusted else "no",
        )
        for row in comparison.table.itertuples()
    ]
    columns = ["Model", "ln Bayes factor", "Error", "Evidence for it", "Probability", "Trusted"]
    return pd.DataFrame(rows, columns=columns)


def averaged_table(comparison: ModelComparison) -> pd.DataFrame:
    constraints = comparison.summary.set_index("parameter")["constraint"]
    rows = [
        (name, constraint, _value(comparison.samples[name], constraint, _TEXT))
        for name, constraint in constraints.items()
    ]
    return pd.DataFrame(rows, columns=["Parameter", "Constraint", "Value"])


def latex_table(posterior: Posterior) -> str:
    """A tabular of priors and posteriors, which needs no package."""
    lines = []
    for name, constraint in posterior.constraints.items():
        parameter, prior = posterior.declared[name], posterior.problem.priors.get(name, "derived")
        value = _value(posterior.all_samples[name], constraint, _LATEX) or "unconstrained"
        value += " (tentative)" if constraint == "tentative" else ""
        texts = map(_escaped, (parameter.label, parameter.unit, str(prior)))
        lines.append(" & ".join([*texts, value]) + r" \\")
    heading = "% spectral-retrieval: medians with 68% intervals, and 95% limits."
    columns = r"Parameter & Unit & Prior & Posterior \\"
    parts = heading, r"\begin{tabular}{lllr}", r"\hline", columns, r"\hline", *lines, r"\hline"
    return "\n".join([*parts, r"\end{tabular}", ""])


def result_document(posterior: Posterior, comparison: ModelComparison | None) -> dict[str, Any]:
    """The contents of ``result.json``."""
    sampler, problem = posterior.sampler, posterior.problem
    document = {
        "generator": f"spectral-retrieval {version('spectral-retrieval')}",
        "trusted": posterior.trusted,
        "verdict": posterior.verdict,
        "doubts": [doubt.document() for doubt in posterior.doubts],
        "remarks": [remark.document() for remark in posterior.remarks],
        "parameters": posterior.summary.set_index("parameter").to_dict("index"),
        "log_bayes_factors": {
            problem.gases[name]: one.log_bayes_factor for name, one in posterior.evidences.items()
        },
        "widths_from_opacities": posterior.opacity_widths,
        "log_evidence": sampler.log_evidence,
        "log_evidence_error": sampler.log_evidence_error,
        "r_hat": sampler.r_hat,
        "effective_samples": sampler.effective_size,
        "error_factor": posterior.error_factor,
        "outlying_wavelengths_um": problem.observation.wavelength[posterior.outliers].tolist(),
        "opacities": problem.setup.opacities.describe(),
        "notes": posterior.notes,
    }
    if comparison is not None:
        document |= {"model": comparison.preferred, "models": comparison.table.to_dict("records")}
    return document


def _value(samples: pd.Series, constraint: str, forms: dict[str, str]) -> str:
    """An interval or a limit, to two digits of its width, or "" if there is neither."""
    lower, low, middle, high, upper = samples.quantile([0.05, 0.16, 0.5, 0.84, 0.95])
    digits = int(np.clip(1 - np.floor(np.log10(max(high - low, 1e-9) / 2)), 0, 6))
    numbers = {
        "interval": (middle, high - middle, middle - low),
        "upper limit": (upper,),
        "lower limit": (lower,),
    }
    kind = "interval" if constraint in ("measured", "tentative") else constraint
    return forms.get(kind, "").format(*(f"{one:z.{digits}f}" for one in numbers.get(kind, ())))


def _strength(log_bayes_factor: float) -> str:
    return next(word for least, word in _EVIDENCE.items() if log_bayes_factor >= least)


def _escaped(text: str) -> str:
    escapes = _ESCAPES | {"±": r"$\pm$"}
    return re.sub("|".join(map(re.escape, escapes)), lambda match: escapes[match[0]], text)
