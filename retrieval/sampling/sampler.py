"""The posterior and the evidence, for a prior that is uniform on the unit cube.

Points live in probit space, where that prior is a standard normal. Nested sampling explores it.
Then each round fits Gaussian mixtures to what is known, and weighs fresh draws from them. At first,
while few draws count, tempering finds the points for the next fit. Later the draws are those
points, and Markov chains explore around any that weigh too much. In the end the draws are the
samples. If too few ever count, tempered runs are.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.special
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from retrieval.sampling.importance import Draws
from retrieval.sampling.mixtures import Mixture, components_for
from retrieval.sampling.nested import explore
from retrieval.sampling.populations import LogLikelihood, population_size
from retrieval.sampling.samples import RUNS, Samples, r_hat
from retrieval.sampling.tempering import Run, pooled, spread, temper

# Each round fits this many mixtures, and draws from the average of the latest few.
_MIXTURES, _AVERAGED_MIXTURES = 2, 6
_MOST_ROUNDS, _LAST_TEMPERING_ROUNDS = 24, 6
_SAMPLES_PER_PARTICLE = 3 * RUNS
# Fewer effective samples than this could miss a tail that holds a tenth of the posterior.
_LEAST_WANTED = 400
# A round has this many draws for each new mixture. That doubles once tempering is over.
_FEWEST_DRAWS, _MOST_DRAWS = 2000, 8000
_FITTED_POINTS, _REMEMBERED_ROUNDS, _REMEMBERED_CHAINS = 3000, 3, 12
_FEWEST_CHAINS = 2 * _MIXTURES
# Draws are broadened until they are worth this many for each dimension, and are then fitted.
_FITTED_WORTH = 60
# The points of a tempered run are worth about this fraction of their number.
_WORTH_OF_RUNS = 1 / 8
# Below this, no mean has moved in a round by more than a quarter of a standard deviation.
_SETTLED_R_HAT = 1.015
# Each round is shown as this fraction of the work that is left.
_PROGRESS = 0.2


def sample(
    log_likelihood: LogLikelihood,
    dimensions: int,
    particles: int = 1000,
    seed: int = 0,
    advance: Callable[[float], None] = lambda fraction: None,
) -> Samples:
    """Sample the posterior, and find its evidence.

    Args:
        log_likelihood: from (particles, dimensions) to numbers or -infinity.
        dimensions: of the cube.
        particles: shared between the runs. The samples are worth as many independent ones, and at
            least half as many in the worst dimension.
        seed: the same one gives the same samples.
        advance: called with fractions of the work that add up to 1.
    """
    cube, evaluations = explore(log_likelihood, dimensions, particles, seed)
    found = refine(log_likelihood, cube, particles, particles, seed, advance)
    return found._replace(evaluations=found.evaluations + evaluations)


def refine(
    log_likelihood: LogLikelihood,
    cube: np.ndarray,
    particles: int,
    wanted: float,
    seed: int = 0,
    advance: Callable[[float], None] = lambda fraction: None,
) -> Samples:
    """:func:`sample`, from points that are roughly the posterior, to ``wanted`` effective ones."""
    wanted_in_worst = max(wanted / 2, _LEAST_WANTED)
    count, left = _SAMPLES_PER_PARTICLE * particles, 1.0
    with threadpool_limits(1), Parallel(-1, require="sharedmem") as parallel:
        search = _Search(log_likelihood, _probits(cube), population_size(particles), seed, parallel)
        is_tempering, was_settled = True, False
        for number in range(1, _MOST_ROUNDS + 1):
            advance(_PROGRESS * left)
            left *= 1 - _PROGRESS
            pool = search.draw()
            found = _with_drift(pool.samples(count, search.random), search.positions)
            is_enough = pool.effective_size >= wanted and found.effective_size >= wanted_in_worst
            is_settled = is_enough and found.r_hat < _SETTLED_R_HAT
            # A tail that the mixtures lack hardly moves a mean, so one more round must confirm it.
            if (is_settled and was_settled) or number == _MOST_ROUNDS:
                break
            was_settled = is_settled
            best = max(pool.effective_size, search.rounds[-1].effective_size)
            if is_tempering := is_tempering and best < cube.shape[1]:
                search.temper()
            else:
                search.learn_from_draws()
        for _ in range(_LAST_TEMPERING_ROUNDS):
            if not found.converged:
                search.fit()
                search.temper()
                found = max([found, *search.tempered_pools(count)], key=_merit)
    advance(left)
    return found._replace(evaluations=search.evaluations)


class _Search:
    """What the rounds have found so far.

    Attributes:
        positions: what the next mixtures are fitted to.
        worth: how many independent points those are worth.
    """

    def __init__(
        self,
        log_likelihood: LogLikelihood,
        positions: np.ndarray,
        size: int,
        seed: int,
        parallel: Parallel,
    ) -> None:
        self.log_likelihood, self.size, self.parallel = log_likelihood, size, parallel
        self.positions, self.worth = positions, len(positions) / 4
        self.random = np.random.default_rng([seed, 1])
        self.draws, self.evaluations = _FEWEST_DRAWS, 0
        self.mixtures: list[Mixture] = []
        self.rounds: list[Draws] = []
        self.runs: list[Run] = []
        self.chains: list[np.ndarray] = []

    def fit(self) -> None:
        components = components_for(self.worth, self.positions.shape[1])
        fit = delayed(partial(Mixture.fit, self.positions, components))
        fitted = self.parallel(map(fit, self._seeds(_MIXTURES)))
        self.mixtures = [*self.mixtures, *fitted][-_AVERAGED_MIXTURES:]

    def draw(self) -> Draws:
        """A new round, in the best pool with the earlier ones."""
        self.fit()
        draw = delayed(partial(Draws.of, self.log_likelihood, self.mixtures, self.size))
        sets = _MIXTURES * -(-self.draws // (self.size * len(self.mixtures)))
        self.rounds.append(Draws.joined(self.parallel(map(draw, self._seeds(sets)))))
        self.evaluations += len(self.rounds[-1].positions)
        return Draws.best_pool(self.rounds)

    def temper(self) -> None:
        runs = self.parallel(
            delayed(temper)(self.log_likelihood, mixture, self.size, self._seeds(1))
            for mixture in self.mixtures[-_MIXTURES:]
        )
        self.runs += runs
        self.evaluations += sum(run.evaluations for run in runs)
        recent = [run.positions for run in self.runs[-max(RUNS, len(self.runs) // 2) :]]
        self.positions, self.worth = self._some(recent), _WORTH_OF_RUNS * sum(map(len, recent))

    def tempered_pools(self, count: int) -> list[Samples]:
        """The latest runs, with each number of the earlier ones."""
        firsts = range(0, len(self.runs) - RUNS + 1, _MIXTURES)
        return [pooled(self.runs[first:], count) for first in firsts]

    def learn_from_draws(self) -> None:
        known, dimensions = Draws.joined(self.rounds[-_REMEMBERED_ROUNDS:]), self.positions.shape[1]
        broad = known.broadened(_FITTED_WORTH * dimensions)
        self.worth, self.draws = broad.effective_size, min(2 * self.draws, _MOST_DRAWS)
        # A heavy draw marks a region that the mixtures neglect, but one point has no shape. The
        # first chains always run, since a region may be too neglected to get any draw.
        if known.effective_size < self.worth / 2 or len(self.chains) < _FEWEST_CHAINS:
            starts = partial(known.broadened(dimensions).resampled, self.size, self.random)
            jobs = [
                delayed(spread)(self.log_likelihood, mixture, starts(), self._seeds(1))
                for mixture in self.mixtures[-_MIXTURES:]
            ]
            for visited, evaluations in self.parallel(jobs):
                self.chains = [*self.chains, visited][-_REMEMBERED_CHAINS:]
                self.evaluations += evaluations
        drawn = broad.resampled(_FITTED_POINTS, self.random)
        self.positions = np.concatenate([drawn, self._some([drawn[:0], *self.chains])])

    def _some(self, parts: list[np.ndarray]) -> np.ndarray:
        return self.random.permutation(np.concatenate(parts))[:_FITTED_POINTS]

    def _seeds(self, count: int) -> list[int]:
        return list(self.random.integers(2**31, size=count))


def _probits(cube: np.ndarray) -> np.ndarray:
    return np.asarray(scipy.special.ndtri(cube.clip(1e-9, 1 - 1e-9), dtype=float))


def _merit(found: Samples) -> tuple[bool, float]:
    return found.converged, found.effective_size


def _with_drift(found: Samples, fitted: np.ndarray) -> Samples:
    """With an R-hat that also compares the samples with the points that their mixtures came from.

    Draws from one poor mixture agree with each other, but drift from what it was fitted to.
    """
    positions = _probits(found.cube)
    means = np.array([positions.mean(0), fitted.mean(0)])
    drift = r_hat(means, positions.var(0)[None] + 1e-30)
    return found._replace(r_hat=max(found.r_hat, drift))
