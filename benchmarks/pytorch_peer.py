"""The regulariser and the CNN in vectorised PyTorch, with no Python loop in a step."""

import copy
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import nn


def divergence(x: torch.Tensor, y: torch.Tensor, scale: float = 2.0) -> torch.Tensor:
    pooled, size = torch.cat([x, y]), len(x)
    weights = (torch.cdist(pooled, pooled) / -scale).fill_diagonal_(-torch.inf).softmax(1)
    return 1 - (weights[:size, size:].sum() + weights[size:, :size].sum()) / size


def cnn(pool: int, outputs: int, dropout: float) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in ((1, 32), (32, 16), (16, 8)):
        layers += [nn.Conv1d(before, after, 5), nn.BatchNorm1d(after), nn.ReLU(inplace=True)]
        layers += [nn.Dropout(dropout)] if dropout else []
        layers.append(nn.MaxPool1d(pool) if pool > 1 else nn.Identity())
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(outputs))


def loss(
    network: nn.Module, spectra: torch.Tensor, truth: torch.Tensor, strengths: Mapping[str, float]
) -> torch.Tensor:
    """Only the regularisers that ``strengths`` names are computed."""
    predictions = network(spectra)
    total = nn.functional.mse_loss(predictions, truth)
    if "weight" in strengths:
        found = divergence(predictions, truth, strengths.get("scale", 2.0))
        total = total + strengths["weight"] * (found - strengths.get("target_divergence", 0)) ** 2
    if "l1" in strengths:
        total = total + strengths["l1"] * sum(p.abs().sum() for p in network.parameters())
    return total


def compiled(function: Callable[..., torch.Tensor], device: str) -> Callable[..., torch.Tensor]:
    """On a GPU with CUDA graphs, which is the faster mode for small steps."""
    mode = None if device == "cpu" else "reduce-overhead"
    return torch.compile(function, mode=mode, dynamic=False)


def wait(_: object = None) -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def fit(
    network: nn.Module,
    x: np.ndarray,
    y: np.ndarray,
    epochs: int,
    batch_size: int,
    strengths: Mapping[str, float],
    validation: tuple[np.ndarray, np.ndarray] | None = None,
    objective: Callable[..., torch.Tensor] = loss,
) -> None:
    """On the network's device. The best epoch is kept."""
    device = next(network.parameters()).device
    spectra, targets = torch.from_numpy(x)[:, None].to(device), torch.from_numpy(y).to(device)
    network(spectra[:2])  # sizes the lazy layer
    parameters, lowest, best = list(network.parameters()), torch.inf, None
    optimizer = torch.optim.Adadelta(parameters, lr=1.0, weight_decay=strengths.get("l2", 0))
    for _ in range(epochs):
        network.train()
        for rows in torch.randperm(len(spectra), device=device).split(batch_size):
            optimizer.zero_grad()
            objective(network, spectra[rows], targets[rows], strengths).backward()
            optimizer.step()
        if validation is not None:
            with torch.no_grad():
                held_x, held_y = (torch.from_numpy(part).to(device) for part in validation)
                score = nn.functional.mse_loss(network.eval()(held_x[:, None]), held_y)
            if score < lowest:
                lowest, best = score, copy.deepcopy(network.state_dict())
    if best is not None:
        network.load_state_dict(best)
    wait()
