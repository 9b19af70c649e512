"""Regression cases. Each side imports its own libraries, so that its peak memory is its own."""

from functools import partial

import numpy as np

from benchmarks.measuring import Case, Round, once, repeated

_TARGETS = 9


def _normal(*shapes: tuple[int, int]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def our_regulariser(batch: int, calls: int, awaited: bool) -> Round:
    import jax

    import fdiv

    x, y = jax.device_put(_normal((batch, _TARGETS), (batch, _TARGETS)))
    function = jax.jit(jax.value_and_grad(fdiv.divergence))
    if awaited:
        return repeated(lambda: function(x, y)[1].block_until_ready(), calls, id)

    def descend(x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(x: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
            # Each step moves x, so that the compiler can lift none of the work out of the loop.
            value, gradient = function(x, y)
            return x - 1e-3 * gradient, value

        return jax.lax.scan(step, x, length=calls)

    loop = jax.jit(descend)
    return once(lambda: jax.block_until_ready(loop(x, y)), calls)


def empty_call(calls: int) -> Round:
    """The floor of an awaited call: the same arguments and results, and no arithmetic."""
    import jax

    x, y = jax.device_put(_normal((16, _TARGETS), (16, _TARGETS)))
    function = jax.jit(lambda x, y: (y[0, 0], -x))
    return repeated(lambda: function(x, y)[1].block_until_ready(), calls, id)


def pytorch_regulariser(batch: int, calls: int, awaited: bool, device: str, compile: bool) -> Round:
    import torch

    from benchmarks import pytorch_peer as peer

    x, y = (torch.from_numpy(a).to(device) for a in _normal((batch, _TARGETS), (batch, _TARGETS)))
    x.requires_grad_()
    divergence = peer.compiled(peer.divergence, device) if compile else peer.divergence

    def call() -> None:
        torch.autograd.grad(divergence(x, y), x)
        if awaited:
            peer.wait()

    return repeated(call, calls, peer.wait)


def our_fit(batch: int, channels: int, dropout: float, steps: int, epochs: int) -> Round:
    import fdiv

    x, y = _normal((batch * steps, channels), (batch * steps, _TARGETS))
    model = fdiv.CNNRegressor(
        weight=1.0,
        epochs=epochs,
        batch_size=batch,
        dropout=dropout,
        validation_fraction=0,
        random_state=0,
    )
    return once(partial(model.fit, x, y), steps * epochs)


def pytorch_fit(
    batch: int, channels: int, dropout: float, steps: int, epochs: int, device: str, compile: bool
) -> Round:
    from benchmarks import pytorch_peer as peer

    x, y = _normal((batch * steps, channels), (batch * steps, _TARGETS))
    pool = 1 if channels == 52 else 5  # as ours chooses
    network = peer.cnn(pool, _TARGETS, dropout).to(device)
    loss = peer.compiled(peer.loss, device) if compile else peer.loss
    fit = partial(peer.fit, network, x, y, epochs, batch, {"weight": 1.0}, objective=loss)
    return once(fit, steps * epochs)


def _rocks(rows: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    from retrieval.libs.synthetic import OXIDES, synthetic_rocks

    table = synthetic_rocks(rows, channels=channels)
    return table.spectra, table.labels(OXIDES)


def our_pls(rows: int, channels: int) -> Round:
    import retrieval

    return once(partial(retrieval.regressor("pls", max_components=20).fit, *_rocks(rows, channels)))


def sklearn_pls(rows: int, channels: int) -> Round:
    from sklearn.cross_decomposition import PLSRegression

    x, y = _rocks(rows, channels)

    def tuned(labels: np.ndarray) -> PLSRegression:
        return PLSRegression(_sklearn_errors(x, labels, 5).argmin() + 1, scale=False).fit(x, labels)

    return once(lambda: [tuned(labels) for labels in y.T])


def our_treatments(rows: int, channels: int, targets: int) -> Round:
    import retrieval
    from retrieval.preprocessing.schemes import find_scheme

    x, y = _rocks(rows, channels)
    model, data = retrieval.regressor("pls").suit(rows), (x, y[:, :targets], np.arange(rows))
    return once(partial(model.fit_transformed, find_scheme(None), data, id))


def sklearn_treatments(rows: int, channels: int, targets: int) -> Round:
    """It is given our treatments, each applied once for all the folds."""
    from retrieval.preprocessing.schemes import TREATMENTS

    x, y = _rocks(rows, channels)

    def search() -> list[np.ndarray]:
        treated = (chain.fit(x)(x) for chain in TREATMENTS)
        return [_sklearn_errors(one, labels, 10) for one in treated for labels in y.T[:targets]]

    return once(search)


def _sklearn_errors(x: np.ndarray, labels: np.ndarray, folds: int) -> np.ndarray:
    """With 1 to 20 components. One fit for each fold gives every smaller number as well."""
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.model_selection import KFold

    errors = np.zeros(20)
    for train, test in KFold(folds).split(x):
        pls = PLSRegression(20, scale=False).fit(x[train], labels[train])
        path = (pls.transform(x[test]) * pls.y_loadings_).cumsum(1) + pls.intercept_
        errors += ((path - labels[test, None]) ** 2).sum(0)
    return errors


def _regulariser(device: str, batch: int, calls: int, awaited: bool = False) -> Case:
    peer = partial(pytorch_regulariser, batch, calls, awaited, device)
    return Case(
        f"regulariser, b = {batch}, {'awaited' if awaited else 'in a loop'}",
        partial(our_regulariser, batch, calls, awaited),
        partial(peer, False),
        compiled_peer=partial(peer, True),
    )


def _step(
    device: str, batch: int, channels: int, dropout: float = 0.0, steps: int = 25, epochs: int = 20
) -> Case:
    shape = (batch, channels, dropout, steps, epochs)
    return Case(
        f"step, {batch} x {channels}" + (", dropout" if dropout else ""),
        partial(our_fit, *shape),
        partial(pytorch_fit, *shape, device, False),
        rounds=3,
        compiled_peer=partial(pytorch_fit, *shape, device, True),
    )


def _pls(rows: int, channels: int) -> Case:
    sides = (partial(side, rows, channels) for side in (our_pls, sklearn_pls))
    return Case(f"tuned pls, {rows} x {channels}", *sides, rounds=3)


def pytorch_cases(device: str) -> list[Case]:
    """``device`` is PyTorch's name for the one that JAX has been given."""
    regulariser, step = partial(_regulariser, device), partial(_step, device)
    if device != "cpu":
        return [
            *(regulariser(batch, 200) for batch in (16, 256, 2048)),
            regulariser(16_384, 5),
            regulariser(16, 500, awaited=True),
            Case("regulariser's floor, an empty awaited call", partial(empty_call, 500), None),
            step(16, 6094, epochs=40),
            step(256, 6094, steps=4, epochs=100),
        ]
    return [
        *(regulariser(batch, calls) for batch, calls in ((16, 2000), (256, 200), (2048, 3))),
        regulariser(16, 2000, awaited=True),
        Case("regulariser's floor, an empty awaited call", partial(empty_call, 2000), None),
        step(16, 6094),
        step(16, 6094, dropout=0.05, epochs=10),
        step(16, 52, epochs=40),
        step(256, 6094, steps=2, epochs=4),
    ]


def _treatments(targets: int) -> Case:
    sides = (partial(side, 400, 2000, targets) for side in (our_treatments, sklearn_treatments))
    return Case(f"pls with 15 treatments, 400 x 2000, targets: {targets}", *sides, rounds=1)


def pls_cases() -> list[Case]:
    return [_pls(400, 6094), _pls(20_000, 52), _treatments(1), _treatments(4)]
