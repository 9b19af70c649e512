"""The regulariser and the CNN in vectorised PyTorch, with no Python loop in a step."""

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


def fit(network: nn.Module, x: np.ndarray, y: np.ndarray, epochs: int, batch_size: int) -> None:
    spectra, targets = torch.from_numpy(x)[:, None], torch.from_numpy(y)
    network(spectra[:2])  # sizes the lazy layer
    optimizer = torch.optim.Adadelta(network.parameters(), lr=1.0)
    for _ in range(epochs):
        for rows in torch.randperm(len(spectra)).split(batch_size):
            optimizer.zero_grad()
            predictions, truth = network(spectra[rows]), targets[rows]
            gap = divergence(predictions, truth) - 0.02
            (nn.functional.mse_loss(predictions, truth) + 0.01 * gap**2).backward()
            optimizer.step()
