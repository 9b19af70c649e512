"""Checking many planets side by side, and keeping each result as it comes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np

from retrieval.support.checkpoints import Document, digest, fingerprint
from retrieval.support.errors import InputError
from retrieval.support.progress import progress_bar
from retrieval.support.running import Task, running
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.surveys.checking import SAMPLES, check
from retrieval.transit.surveys.proposal import Proposal

# The ends of the central 95% and 68% intervals.
ENDS = (0.025, 0.16, 0.84, 0.975)


def pytree_identity(tree: Any) -> list[Any]:
    """Its structure and its numbers, for a fingerprint."""
    leaves, structure = jax.tree.flatten(tree)
    return [str(structure), *map(np.asarray, leaves)]


def identity_of(problem: Problem) -> list[Any]:
    """All that sets a planet apart but its depths."""
    return [problem.binned.wavelength, problem.binned.error, *pytree_identity(problem.priors)]


class Checker(NamedTuple):
    """A network, with the options of the sampler that stands behind it."""

    proposal: Proposal
    particles: int
    seed: int

    def seed_for(self, problem: Problem) -> int:
        """By the data, so that a planet's samples don't depend on the others."""
        return int(digest(self.seed, problem.binned.depth)[:7], 16)

    def documents(self, problems: list[Problem]) -> list[Document]:
        return list(map(self._document, problems))

    def run(
        self, problems: Sequence[Problem], folder: Path | None, title: str, progress: bool
    ) -> list[Any]:
        """For each problem a document, or a Failure. Those in ``folder`` are reused."""
        model = problems[0].likelihood.model
        common = fingerprint(pytree_identity((self.proposal, model)), self.particles, self.seed)
        tasks = {
            row: Task(
                f"planet_{digest(common, identity_of(problem), problem.binned.depth)}", problem
            )
            for row, problem in enumerate(problems)
        }
        results: list[Any] = [None] * len(problems)
        on_device = self._replace(proposal=jax.device_put(self.proposal))
        with (
            running(on_device, folder, threads=joblib.cpu_count(), tolerated=InputError) as runner,
            progress_bar(title, len(problems), progress) as advance,
        ):
            for row, outcome in runner.run(Checker.documents, tasks):
                results[row] = outcome
                advance(1)
        return results

    def _document(self, problem: Problem) -> Document:
        found = check(problem, self.proposal, self.particles, self.seed_for(problem))
        posterior, sampler = found.posterior, found.posterior.sampler
        thinned = np.linspace(0, len(posterior.cdfs) - 1, SAMPLES).astype(int)
        return {
            "samples": posterior.all_samples.to_numpy(np.float32)[thinned],
            "parameters": list(posterior.declared),
            "constraints": list(posterior.constraints.values()),
            "ends": [np.quantile(cdfs, ENDS, axis=0) for cdfs in (posterior.cdfs, found.proposed)],
            "trusted": posterior.trusted,
            "doubts": [doubt.document() for doubt in posterior.doubts],
            "remarks": [remark.document() for remark in posterior.remarks],
            "method": found.method,
            "effective_samples": sampler.effective_size,
            "efficiency": found.efficiency,
            "evaluations": sampler.evaluations,
            "log_evidence": sampler.log_evidence,
            "log_evidence_error": sampler.log_evidence_error,
            "misfit_ppm": posterior.misfit,
            "error_factor": posterior.error_factor,
        }
