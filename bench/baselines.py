"""The paper's network as a competent user would write it in plain PyTorch: dense, float32, default `torch.cdist`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

PAPER_WIDTHS = (3, 64, 128, 1024)


def paper_weights(device: torch.device | str = "cpu") -> list[Tensor]:
    shapes = pairwise(PAPER_WIDTHS)
    return [torch.nn.Linear(inputs, neurons, bias=False, device=device).weight.detach() for inputs, neurons in shapes]


def _rows(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index[..., None].expand(-1, -1, x.shape[2]))


@torch.no_grad()
def dense_step(x: Tensor, weights: Sequence[Tensor], lr: float | Tensor) -> Tensor:
    """One NeAW step of every layer, in place. Returns the features, as `stack_step` does."""
    clouds, points, _ = x.shape
    for layer, weight in enumerate(weights):
        neurons = len(weight)
        distance = torch.cdist(x, weight)
        winner, nearest = distance.min(2).indices, distance.min(1).indices  # faster than argmin
        value = (x * weight[winner]).sum(2).relu()
        counts = winner.new_zeros(clouds, neurons).scatter_add_(1, winner, torch.ones_like(winner))
        gate = (points - counts * neurons).sign()
        change = (gate[..., None] * (_rows(x, nearest) - weight)).mean(0)
        weight += lr / points * change
        if layer + 1 < len(weights):
            x = x.new_zeros(clouds, points, neurons).scatter_(2, winner[..., None], value[..., None])
    return x.new_zeros(clouds, neurons).scatter_reduce_(1, winner, value, "amax")
