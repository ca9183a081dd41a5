"""The encoder without winner-take-all: a shared MLP, max-pooled over the points."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from neaw.layers import WTALayer
from neaw.model.clouds import Clouds
from neaw.settings import Settings

CACHED_SCORES = 1 << 19
"""The last layer's outputs are made and pooled this many at a time, so that they stay in a CPU's cache."""


class _PooledLinear(torch.autograd.Function):
    """`(x @ weight.T).amax(1)`. One point a cloud reaches each output, so backward costs 1/N of a dense pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        clouds, points, _ = x.shape
        at_once = max(1, CACHED_SCORES // (points * len(weight))) if x.is_cpu else clouds
        # Unlike `max`, pooling a channels-last image finds the indices with vector instructions.
        images = ((part @ weight.T)[:, None].permute(0, 3, 1, 2) for part in x.split(at_once))
        pooled = [functional.max_pool2d_with_indices(image, (1, points)) for image in images]
        values, chosen = (torch.cat(parts).flatten(1) for parts in zip(*pooled, strict=True))
        ctx.save_for_backward(x, weight, chosen + points * torch.arange(clouds, device=x.device)[:, None])
        return values

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, rows = ctx.saved_tensors
        table = x.flatten(0, 1)
        grad_weight = functional.embedding_bag(rows.T, table, mode="sum", per_sample_weights=grad.T)
        ordered, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(len(table), device=x.device))
        grad_x = functional.embedding_bag(
            order % len(weight), weight, starts, mode="sum", per_sample_weights=grad.flatten()[order]
        )
        return grad_x.view_as(x), grad_weight


class DenseEncoder(nn.Module):
    """Maps clouds `[B, N, in_features]` to features `[B, widths[-1]]`, from the initial weights of a `PointEncoder`.

    Each layer has a bias, which starts at 0 and which only backpropagation moves.
    """

    def __init__(
        self,
        in_features: int = 3,
        widths: Sequence[int] = Settings.widths,
        init: str = "linear",
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.out_features = widths[-1]
        layers = [WTALayer(*shape, init=init, generator=generator) for shape in pairwise([in_features, *widths])]
        self.weights = nn.ParameterList(layer.weight for layer in layers)
        self.biases = nn.ParameterList(nn.Parameter(torch.zeros(width)) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, (last, last_bias) = zip(self.weights, self.biases, strict=True)
        for weight, bias in hidden:
            x = functional.linear(x, weight, bias).relu_()
        # The bias and the ReLU commute with the maximum.
        return (_PooledLinear.apply(x, last) + last_bias).relu()

    @torch.no_grad()
    def features(self, clouds: Clouds, points: int | None, generator: torch.Generator) -> Tensor:
        """`[M, K]`, from `points` random points of each cloud."""
        parts = (part for block in clouds.blocks() for part in block.split(32))
        return torch.cat([self(thin(part, points, generator)) for part in parts])

    @torch.no_grad()
    def firing(self, x: Tensor) -> Tensor:
        """`[B, K]`: on how many of each cloud's points each last-layer neuron fires."""
        for weight, bias in zip(self.weights, self.biases, strict=True):
            x = functional.linear(x, weight, bias).relu_()
        return x.count_nonzero(1)


def thin(x: Tensor, points: int | None, generator: torch.Generator) -> Tensor:
    """`points` of each cloud's points, drawn at random; None keeps all."""
    if points is None or points >= x.shape[1]:
        return x
    return x[:, torch.randperm(x.shape[1], generator=generator)[:points].to(x.device)]
