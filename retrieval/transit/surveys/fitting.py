"""Checking many planets side by side, and keeping each result as it comes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np

from retrieval.support.checkpoints import Document, digest, fingerprint
from retrieval.support.errors import InputError
from retrieval.support.progress import progress_bar
from retrieval.support.running import Failure, Task, running
from retrieval.transit.retrieving.posterior import PERCENTILES
from retrieval.transit.surveys.checking import SAMPLES, Checked, check
from retrieval.transit.surveys.problems import Planet, Problems
from retrieval.transit.surveys.proposal import Proposal

# The ends of the central 95% and 68% intervals.
ENDS = (0.025, 0.16, 0.84, 0.975)


def pytree_identity(tree: Any) -> list[Any]:
    """Its structure and its numbers, for a fingerprint."""
    leaves, structure = jax.tree.flatten(tree)
    return [str(structure), *map(np.asarray, leaves)]


class Checker(NamedTuple):
    """A network, the model that checks it, and the options of the sampler that stands behind it."""

    proposal: Proposal
    problems: Problems
    particles: int
    seed: int

    def checked(self, planet: Planet) -> Checked:
        # Seeded by the data, so that a planet's samples don't depend on the others.
        seed = int(digest(self.seed, planet.observation.depth)[:7], 16)
        return check(self.problems.of(planet), self.proposal, self.particles, seed)

    def documents(self, planets: list[Planet]) -> list[Document]:
        return list(map(self._document, planets))

    def run(
        self,
        planets: Sequence[Planet],
        folder: Path | None,
        title: str,
        progress: bool,
        scheduler: str | None = None,
    ) -> list[Any]:
        """For each planet a document, or a Failure.

        Those in ``folder`` are reused. With one, ``samples`` is only the path of the document.
        """
        shared = pytree_identity((self.proposal, self.problems.setup.model))
        common = fingerprint(shared, str(self.problems.priors), self.particles, self.seed)
        tasks = {
            row: Task(f"planet_{digest(common, planet.identity())}", planet)
            for row, planet in enumerate(planets)
        }
        results: list[Any] = [None] * len(planets)
        worker = self._replace(
            proposal=jax.device_put(self.proposal), problems=replace(self.problems, planets={})
        )
        with (
            running(worker, folder, scheduler, joblib.cpu_count(), InputError) as runner,
            progress_bar(title, len(planets), progress) as advance,
        ):
            for row, outcome in runner.run(Checker.documents, tasks):
                if not isinstance(outcome, Failure) and (path := runner.path(tasks[row])):
                    outcome = outcome | {"samples": path.absolute()}
                results[row] = outcome
                advance(1)
        return results

    def _document(self, planet: Planet) -> Document:
        found = self.checked(planet)
        posterior, sampler = found.posterior, found.posterior.sampler
        thinned = np.linspace(0, len(posterior.cdfs) - 1, SAMPLES).astype(int)
        samples = posterior.all_samples.to_numpy(np.float32)[thinned]
        return {
            "samples": samples,
            "percentiles": np.quantile(samples, list(PERCENTILES.values()), axis=0).T,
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
