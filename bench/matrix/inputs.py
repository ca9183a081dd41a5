"""The inputs of the WTA cells."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

import neaw_kernels as nk

OFFSET = 1000.0


class Input(NamedTuple):
    x: Tensor  # [B, N, D], or one-hot values [B, N]
    index: Tensor | None
    lengths: Tensor | None
    weights: list[Tensor]

    @property
    def points(self) -> Tensor | nk.OneHot:
        return self.x if self.index is None else nk.OneHot(self.index, self.x)


@dataclass(frozen=True)
class Case:
    """`data` is random, ragged, strided, offset, sorted, collapsed, equal, spread or chamfer."""

    clouds: int
    points: int
    inputs: int
    neurons: int | tuple[int, ...]
    one_hot: bool = False
    data: str = "random"
    dtype: torch.dtype = torch.float32

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.neurons,) if isinstance(self.neurons, int) else self.neurons

    @property
    def pairs(self) -> int:
        """Of a point and a neuron, in the widest layer."""
        return self.clouds * self.points * max(self.widths)

    def __str__(self) -> str:
        words = [f"B={self.clouds} N={self.points} D={self.inputs} K={'-'.join(map(str, self.widths))}"]
        words += ["one-hot"] * self.one_hot + [self.data] * (self.data != "random")
        return " ".join(words + [str(self.dtype).removeprefix("torch.")] * (self.dtype is not torch.float32))

    def sliced(self, share: float) -> "Case":
        if self.clouds * share >= 1:
            return replace(self, clouds=round(self.clouds * share))
        return replace(self, points=round(self.points * share))

    def make(self) -> Input:
        torch.manual_seed(0)
        shape = (self.clouds, self.points)
        index = torch.randint(self.inputs, shape) if self.one_hot else None
        x = torch.rand(shape) if self.one_hot else torch.rand(*shape, self.inputs).mul_(2).sub_(1)
        weights = [(2 * torch.rand(k, d) - 1) / d**0.5 for d, k in pairwise([self.inputs, *self.widths])]
        if not self.one_hot and len(weights) == 1:  # prototypes lie among the points
            weights[0] *= self.inputs**0.5
        lengths = torch.randint(self.points // 8 + 1, self.points + 1, shape[:1]) if self.data == "ragged" else None
        x, index, weights[0] = self._arrange(x, index, weights[0])
        x, weights = x.to(self.dtype), [w.to(torch.promote_types(self.dtype, torch.float32)) for w in weights]
        if self.data == "strided":  # channels first, as convolutions leave them
            x = x.mT.contiguous().mT
        return Input(x, index, lengths, weights)

    def _arrange(self, x: Tensor, index: Tensor | None, weight: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        match self.data:
            case "offset":
                return x + OFFSET, index, weight + OFFSET
            case "sorted" if index is None:
                return x.take_along_dim(x[..., :1].argsort(1), 1), None, weight
            case "sorted":
                return x.sort(1).values, index.sort(1).values, weight
            case "collapsed":  # every point on neuron 0
                weight = weight + 3
                weight[0] = 0.1 * weight[0] - 0.3
            case "equal":
                x, index = (None if t is None else t[:1, :1].expand_as(t).contiguous() for t in (x, index))
            case "spread":
                # Neuron k is near t_k in every column, so it wins the values near D * t_k: each column's envelope
                # has all K pieces, and each group's range covers every neuron, so no bound rules a group out.
                level = torch.linspace(-1, 1, len(weight))[torch.randperm(len(weight)), None]
                return (2 * x - 1) * self.inputs, index, level + weight / len(weight)
            case "chamfer":
                weight = 2 * torch.rand(self.clouds, *weight.shape) - 1
        return x, index, weight
