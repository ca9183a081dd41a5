"""The ops' output shapes, for torch.compile, export and the meta device."""

from typing import Any

import torch
from torch import Tensor

from neaw_kernels.checks import arguments
from neaw_kernels.structures import empty_output, swap_order


def wta(
    x: Tensor, weight: Tensor, index: Tensor | None = None, lengths: Tensor | None = None, *_: Any
) -> tuple[Tensor, ...]:
    points = arguments.points(x, index, lengths, [weight], per_cloud=True)
    out = empty_output(points.x, weight.shape[-2], points.x.dtype)
    return tuple(tensor if points.batched else tensor.new_empty(tensor.shape[1:]) for tensor in swap_order(out))


def wta_step(x: Tensor, weight: Tensor, lr: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return wta(x, weight, *rest)


def wta_delta(x: Tensor, weight: Tensor, out: list[Tensor], *rest: Any) -> tuple[Tensor, Tensor]:
    changes, _, clouds = stack_delta(x, [weight], *rest)
    return changes[0], clouds


def stack_encode(
    x: Tensor, weights: list[Tensor], index: Tensor | None = None, lengths: Tensor | None = None, *_: Any
) -> Tensor:
    points = arguments.points(x, index, lengths, weights)
    return points.x.new_empty((*points.x.shape[: points.batched], weights[-1].shape[0]))


def stack_step(x: Tensor, weights: list[Tensor], lr: Tensor, *rest: Any) -> Tensor:
    return stack_encode(x, weights, *rest)


def stack_delta(
    x: Tensor, weights: list[Tensor], index: Tensor | None = None, lengths: Tensor | None = None, *_: Any
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    points = arguments.points(x, index, lengths, weights)
    changes = [points.x.new_empty(weight.shape) for weight in weights]
    counts = [x.new_empty((*points.x.shape[: points.batched], w.shape[0]), dtype=torch.int64) for w in weights]
    return changes, counts, x.new_empty((), dtype=torch.int64)


def nothing(*_: Any) -> None:
    return None
