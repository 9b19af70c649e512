"""The work that an accelerator can take, on JAX's default device and by the CPU's fastest path.

Each is timed cold and warm, and its results on the two are compared. It needs none of the peers.
"""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.measuring import command_line, print_table

# Returns what the two devices' results are compared by.
Work = Callable[[], np.ndarray]

_HEADS = "Work | Device | Cold, s | Warm, s | The CPU's warm, s | Ratio | Difference from the CPU"
_QUICK = ["divergence's gradient, b = 256"]
_SHORTEST_TIMING = 0.5


def _divergence(batch: int) -> Work:
    import jax

    import fdiv

    x, y = jax.device_put(list(np.random.default_rng(0).standard_normal((2, batch, 9), "f")))
    gradient = jax.jit(jax.grad(fdiv.divergence))
    return lambda: np.asarray(gradient(x, y))


def _rocks(rows: int) -> tuple[np.ndarray, np.ndarray]:
    from retrieval.libs.synthetic import OXIDES, synthetic_rocks

    rocks = synthetic_rocks(rows, channels=6094)
    return rocks.spectra, rocks.labels(OXIDES)


def _networks(count: int) -> Work:
    """As a study trains them: all at once on an accelerator, and one on each core of a CPU."""
    import fdiv
    from fdiv.devices import on_cpu

    x, y = _rocks(450)
    data, held_out = (x[:400], y[:400]), (x[400:], y[400:])

    def work() -> np.ndarray:
        models = [fdiv.CNNRegressor(epochs=30, random_state=seed) for seed in range(count)]
        if on_cpu():
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(lambda model: model.fit(*data, validation=held_out), models))
        else:
            fdiv.fit_many(models, [data] * count, [held_out] * count)
        # Training amplifies rounding, so only its start can be compared.
        return np.array([model.loss_curve_[0] for model in models])

    return work


def _prediction() -> Work:
    import fdiv

    x, y = _rocks(200)
    # A rate near zero leaves both devices with the same network.
    model = fdiv.CNNRegressor(epochs=1, learning_rate=1e-9, random_state=0).fit(x, y)
    many = np.tile(x, (20, 1))
    return lambda: _features(model.predict(many), axis=0)


def _regressor(name: str) -> Work:
    from sklearn.preprocessing import scale

    import retrieval
    from retrieval import transit

    table = transit.simulate(24_000).table()
    x, y = scale(table.spectra, axis=1), table.labels(["temperature", "log_H2O", "log_CH4"])
    model, y = retrieval.regressor(name, random_state=0), scale(y)
    return lambda: model.fit(x[:20_000], y[:20_000]).predict(x[20_000:])


def _spectra() -> Work:
    from retrieval import transit

    simulation = transit.simulate(100_000)
    return lambda: _features(simulation.table().spectra, axis=1)


def _posterior() -> Work:
    from benchmarks.posterior import wasp39b
    from retrieval import transit

    observation, system = wasp39b()
    return lambda: np.array(transit.retrieve(observation, **system).samples["temperature"].mean())


def _features(values: np.ndarray, axis: int) -> np.ndarray:
    """Without the mean, which is far larger than they are and would hide an error in them."""
    return values - values.mean(axis, keepdims=True)


WORKS: dict[str, Callable[[], Work]] = {
    **{f"divergence's gradient, b = {b}": partial(_divergence, b) for b in (16, 256, 16_384)},
    **{f"CNNs, {count} of 30 epochs": partial(_networks, count) for count in (1, 32)},
    "CNN's predictions, 4000 rows": _prediction,
    **{f"{name}, 20,000 rows": partial(_regressor, name) for name in ("svm", "mlp")},
    "100,000 transit spectra": _spectra,
    "a posterior's mean temperature": _posterior,
}


def warm_seconds(work: Work) -> float:
    """The median of as many runs as fill half a second."""
    times = [time.perf_counter()]
    while times[-1] - times[0] < _SHORTEST_TIMING:
        work()
        times.append(time.perf_counter())
    return float(np.median(np.diff(times)))


def _timed(name: str, on_cpu: bool) -> tuple[str, float, float, np.ndarray]:
    if on_cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    from retrieval.support.devices import device_names

    work = WORKS[name]()
    start, result = time.perf_counter(), work()
    return device_names()[0], time.perf_counter() - start, warm_seconds(work), result


def _rows(wanted: list[str]) -> Iterator[str]:
    def run(name: str, on_cpu: bool) -> tuple[str, float, float, np.ndarray]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            return worker.submit(_timed, name, on_cpu).result()

    for name in (name for name in WORKS if any(part in name for part in wanted)):
        device, cold, warm, result = run(name, False)
        _, _, on_cpu, expected = run(name, True)
        difference = np.linalg.norm(result - expected) / np.linalg.norm(expected)
        yield (
            f"{name} | {device} | {cold:.3g} | {warm:.3g} | {on_cpu:.3g} | {on_cpu / warm:.1f}x "
            f"| {difference:.1e}"
        )


if __name__ == "__main__":
    arguments = command_line(__doc__, "by default, only one small case").parse_args()
    print_table(_HEADS, _rows(arguments.names or (_QUICK if arguments.quick else [""])))
