"""What the estimators of all networks share: checking, scaling, training, predicting."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fdiv.compiling import map_blocks, quick_jit
from fdiv.devices import rows_per_call
from fdiv.network import arrays_of, with_arrays
from fdiv.splits import held_out_rows
from fdiv.targets import StandardisedTargets
from fdiv.training import Job, Training, train, train_many

_FEWEST_GROUPS_TO_VALIDATE = 5
_VALUES_PER_PREDICTION = 2**16
_ACCELERATOR_VALUES_PER_PREDICTION = 2**21
_BYTES_PER_VALUE = 256  # of the CNN's activations, for each channel of a spectrum


class NetworkRegressor(StandardisedTargets, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Trains a network on standardised targets, which may be NaN where missing."""

    validation_fraction: float
    random_state: int | np.random.RandomState | None

    def check_parameters(self) -> None:
        """Raise TypeError or ValueError for a setting that ``fit`` would refuse."""
        raise NotImplementedError

    def _fit_inputs(
        self, spectra: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Fit what :meth:`_scale` needs, and give the inputs to train on."""
        raise NotImplementedError

    def _scale(self, spectra: np.ndarray) -> np.ndarray:
        """The network's inputs, in float32."""
        raise NotImplementedError

    def _architecture(self) -> tuple[Callable[..., nnx.Module], dict[str, Any]]:
        """The network's class, and its arguments other than ``outputs`` and ``key``."""
        raise NotImplementedError

    def _recipe(self, rows: int) -> dict[str, Any]:
        """The arguments of :func:`fdiv.train` that say how to train on this many rows."""
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        on_epoch: Callable[[int, float, float], None] | None = None,
    ) -> Self:
        """Train on (rows, channels) spectra and (rows,) or (rows, targets) labels.

        Args:
            X: the spectra.
            y: the labels; NaN where missing.
            groups: rows with one value stay on one side of the validation split.
            validation: spectra and labels that choose the epoch, in place of that split.
            on_epoch: see :func:`fdiv.train`.
        """
        job, recipe = self._prepare(X, y, groups, validation)
        return self._adopt(train(**job._asdict(), on_epoch=on_epoch, **recipe))

    def _prepare(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None,
        validation: tuple[ArrayLike, ArrayLike] | None,
    ) -> tuple[Job, dict[str, Any]]:
        """Fit the scalings, and say what to train and how."""
        self.check_parameters()
        random = check_random_state(self.random_state)
        spectra, labels, groups = labelled_rows(self, X, y, groups)
        self._fit_targets(labels)
        targets = self._standardise_targets(labels)
        data = self._fit_inputs(spectra, targets, groups), targets.astype(np.float32)
        held_out = None
        if validation is not None:
            held_out = self._standardise(*labelled_rows(self, *validation, reset=False)[:2])
        elif len(np.unique(groups)) >= _FEWEST_GROUPS_TO_VALIDATE:
            seed = random.randint(2**31 - 1)
            aside = held_out_rows(groups, labels, self.validation_fraction, seed)
            if aside.any():
                held_out = data[0][aside], data[1][aside]
                data = data[0][~aside], data[1][~aside]

        weights_key, training_key = (jax.random.key(s) for s in random.randint(2**31 - 1, size=2))
        recipe = self._recipe(len(data[0]))
        if held_out is None:
            del recipe["score"]
        network = self._initial_network(data, weights_key)
        return Job(network, data, training_key, recipe.pop("strengths"), held_out), recipe

    def _initial_network(self, data: tuple[np.ndarray, np.ndarray], key: jax.Array) -> nnx.Module:
        build, shape = self._architecture()
        return build(**shape, outputs=data[1].shape[1], key=key)

    def _adopt(self, result: Training) -> Self:
        self.weights_ = arrays_of(result.network)
        self.best_epoch_ = result.best_epoch
        self.loss_curve_, self.validation_curve_ = result.losses, result.scores
        self.metrics_ = result.metrics
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Labels for (rows, channels) spectra, shaped like those given to ``fit``."""
        check_is_fitted(self)
        spectra = self._scale(validate_data(self, X, reset=False, dtype=float))
        graph, state = nnx.split(self.network_)
        # One batch shape: a single compilation, and a result that never depends on other rows.
        width = spectra.shape[1]
        size = rows_per_call(
            _BYTES_PER_VALUE * width,
            cpu=int(np.clip(_VALUES_PER_PREDICTION // width, 1, 256)),
            most=int(np.clip(_ACCELERATOR_VALUES_PER_PREDICTION // width, 1, 4096)),
        )
        apply = partial(quick_jit(_apply, (0,)), graph, state)
        return self._restore_targets(map_blocks(apply, spectra, size))

    @property
    def network_(self) -> nnx.Module:
        check_is_fitted(self)
        build, shape = self._architecture()
        shape = shape | {"outputs": np.size(self.target_mean_)}
        return with_arrays(build, shape, jax.device_put(self.weights_))

    def _standardise(
        self, spectra: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._scale(spectra), self._standardise_targets(labels).astype(np.float32)


def fit_many(
    estimators: Sequence[NetworkRegressor],
    data: Sequence[tuple[ArrayLike, ArrayLike]],
    validation: Sequence[tuple[ArrayLike, ArrayLike]],
    groups: Sequence[ArrayLike | None] | None = None,
    *,
    on_epoch: Callable[[int, np.ndarray, np.ndarray], None] | None = None,
) -> None:
    """Fit each estimator to its own spectra and labels, all at once by :func:`fdiv.train_many`.

    They may differ in their strengths and their ``random_state``, and in nothing else.
    ``groups`` are those of each one's rows.
    """
    groups = groups or [None] * len(estimators)
    prepared = [
        estimator._prepare(*rows, own, held_out)
        for estimator, rows, own, held_out in zip(estimators, data, groups, validation, strict=True)
    ]
    jobs, (recipe, *others) = zip(*prepared, strict=True)
    if any(other != recipe for other in others):
        raise ValueError("Estimators fitted at once may differ only in strengths and seeds.")
    results = train_many(jobs, on_epoch=on_epoch, **recipe)
    for estimator, result in zip(estimators, results, strict=True):
        estimator._adopt(result)


def labelled_rows(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    reset: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Check a regressor's data, where NaN marks a missing label, and drop rows with no label."""
    label_checks = {"dtype": float, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
    spectra, labels = validate_data(
        estimator, X, y, reset=reset, validate_separately=({"dtype": float}, label_checks)
    )
    groups = np.arange(len(spectra)) if groups is None else np.asarray(groups)
    check_consistent_length(spectra, labels, groups)
    known = ~np.isnan(labels).reshape(len(labels), -1)
    if not (known.any(0).all() if reset else known.any()):
        raise ValueError("Input y contains NaN in every row of a target. Leave that target out.")
    rows = slice(None) if known.all() else known.any(1)
    return spectra[rows], labels[rows], groups[rows]


def _apply(graph: Any, state: Any, spectra: jax.Array) -> jax.Array:
    return nnx.merge(graph, state)(spectra)
