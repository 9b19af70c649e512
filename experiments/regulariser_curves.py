"""The paper's illustration: curves through noisy points, with L2 alone and with the divergence.

python experiments/regulariser_curves.py --out FIGURE.png

The paper's is a drawing. These are fits, by a small perceptron, to many draws of the points.
"""

from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import optax
import typer
from flax import nnx
from matplotlib.figure import Figure

import fdiv
from retrieval.report.figures import BLUE, GREY, ORANGE, save_figure

POINTS, DRAWS, NOISE = 32, 20, 0.4
GRID = np.linspace(-1, 1, 200, dtype=np.float32)[:, None]
PENALTIES = (1e-4, 1e-3, 1e-2, 3e-2, 0.1)
WEIGHT, SCALE = 10.0, 0.5
GAMMAS = (-0.1, -0.05, 0.0)


def curve(x: np.ndarray) -> np.ndarray:
    return 1.4 * np.sin(3.5 * x)


def points(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x = random.uniform(-1, 1, (POINTS, 1)).astype(np.float32)
    return x, (curve(x) + random.normal(0, NOISE, x.shape)).astype(np.float32)


def network() -> nnx.Module:
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(1, 24, rngs=rngs), nnx.Linear(24, 24, rngs=rngs)
    return nnx.Sequential(layers[0], nnx.tanh, layers[1], nnx.tanh, nnx.Linear(24, 1, rngs=rngs))


def fits(
    data: list[tuple[np.ndarray, np.ndarray]], strengths: list[fdiv.Strengths], epochs: int
) -> list:
    """For each draw, a network for each strength."""
    start, key = network(), jax.random.key(0)
    jobs = [fdiv.Job(start, (4 * x, y), key, one) for x, y in data for one in strengths]
    options = {"batch_size": POINTS, "optimizer": optax.adam, "learning_rate": 0.01}
    results = fdiv.train_many(jobs, fdiv.regression_loss, epochs=epochs, **options)
    return [results[n : n + len(strengths)] for n in range(0, len(jobs), len(strengths))]


def main(
    out: Annotated[Path, typer.Option(help="The figure to write, as PNG.")],
    quick: Annotated[bool, typer.Option("--quick", help="Two draws and 20 epochs.")] = False,
) -> None:
    """Fit curves to noisy points, with L2 alone and with the divergence as well, and draw them."""
    draws, epochs = (2, 20) if quick else (DRAWS, 1000)
    random = np.random.default_rng(0)
    data, validation = ([points(random) for _ in range(draws)] for _ in range(2))
    methods = {
        "L2 alone": [fdiv.Strengths(l2=l2) for l2 in PENALTIES],
        "L2 and the divergence": [
            fdiv.Strengths(l2=l2, weight=WEIGHT, target_divergence=gamma, scale=SCALE)
            for l2 in PENALTIES
            for gamma in GAMMAS
        ],
    }
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for panel, (name, strengths) in zip(
        figure.subplots(1, 2, sharey=True), methods.items(), strict=True
    ):
        curves, chosen = [], []
        for candidates, (x, y) in zip(fits(data, strengths, epochs), validation, strict=True):
            curves.append([fit.network(4 * GRID)[:, 0] for fit in candidates])
            chosen.append(np.argmin([((fit.network(4 * x) - y) ** 2).mean() for fit in candidates]))
        errors = np.sqrt(((np.array(curves) - curve(GRID).T) ** 2).mean(2))
        best = errors[np.arange(draws), chosen]
        print(
            f"{name}: RMSE from the true curve {errors.mean():.3f} over all candidates, and "
            f"{best.mean():.3f} ± {best.std(ddof=1) / draws**0.5:.3f} for the one that is chosen."
        )
        panel.plot(GRID, np.transpose(curves[0]), color=BLUE, alpha=0.35, linewidth=0.8)
        panel.plot(GRID, curves[0][chosen[0]], color=ORANGE, label="chosen on other points")
        panel.plot(GRID, curve(GRID), "k--", linewidth=1, label="truth")
        panel.plot(*data[0], ".", color=GREY, label="noisy points")
        panel.set(title=name, xlabel="x")
        panel.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("y")
    figure.axes[0].legend(frameon=False)
    figure.suptitle("Candidate curves (blue) for the first draw of the points")
    save_figure(figure, out)


if __name__ == "__main__":
    typer.run(main)
