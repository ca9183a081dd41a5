"""Gradients of the patches' values, with the winners held fixed. No patch is kept for them.

`sum(grad * (patch . weight[winner]))` is linear in each of `grad`, `x` and `weight`. So every derivative, of any
order, is that sum's derivative by one of the three.
"""

from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from neaw_kernels.conv.geometry import GEOMETRY_SCHEMA, Geometry
from neaw_kernels.conv.patches import Patches
from neaw_kernels.registry import op


class By(IntEnum):
    GRAD = 0
    X = 1
    WEIGHT = 2


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, grad: Tensor, x: Tensor, weight: Tensor, winner: Tensor, by: int, *geometry: Any) -> Tensor:
        ctx.save_for_backward(grad, x, weight, winner)
        ctx.by, ctx.geometry = by, geometry
        return torch.ops.neaw._conv_derivative(grad, x, weight, winner, by, *geometry)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        saved = list(ctx.saved_tensors)
        saved[ctx.by] = outer
        grads = [
            torch.ops.neaw._conv_derivative(*saved, by.value, *ctx.geometry)
            if by != ctx.by and ctx.needs_input_grad[by]
            else None
            for by in By
        ]
        return *grads, *[None] * (2 + len(ctx.geometry))


def _fake(grad: Tensor, x: Tensor, weight: Tensor, winner: Tensor, by: int, *_: Any) -> Tensor:
    operand = (grad, x, weight)[by]
    return operand.new_empty(operand.shape)


@op(
    f"_conv_derivative(Tensor grad, Tensor x, Tensor weight, Tensor winner, int by, {GEOMETRY_SCHEMA}) -> Tensor",
    _fake,
    _Derivative.apply,
)
def _conv_derivative(grad: Tensor, x: Tensor, weight: Tensor, winner: Tensor, by: int, *geometry: Any) -> Tensor:
    """`grad` and `winner` are `[B, N]`. The operand that `by` names lends only its shape and dtype."""
    patches, operand = Patches(x, weight, Geometry(*geometry)), (grad, x, weight)[by]
    total = patches.neurons.new_zeros(patches.neurons.shape if by == By.WEIGHT else operand.shape)
    for block in patches.blocks():
        winners, factors = winner[block.run], grad[block.run].unsqueeze(-1)
        if by == By.GRAD:
            total[block.run] = torch.embedding(patches.neurons, winners).mul_(patches.clouds(block)).sum(-1)
        elif by == By.X:
            patches.add_to_images(total, block, torch.embedding(patches.neurons, winners).mul_(factors))
        else:
            rows = (patches.clouds(block) * factors).flatten(0, 1)
            total += torch.ops.neaw._sum_rows(rows, winners.flatten(), len(total))
    return (patches.as_weight(total) if by == By.WEIGHT else total).to(operand.dtype)


class _ConvWTA(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, *rest: Any) -> Any:
        value, winner, *others = torch.ops.neaw._conv_wta(x, weight, *rest)
        ctx.save_for_backward(x, weight, winner, value > 0)
        ctx.mark_non_differentiable(*others)
        ctx.set_materialize_grads(False)
        ctx.geometry, ctx.rest = rest[-len(Geometry._fields) :], len(rest)
        return value, winner, *others

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        x, weight, winner, fired = ctx.saved_tensors
        grad = None if grad is None else torch.where(fired, grad, 0)
        grads = [
            torch.ops.neaw._conv_derivative(grad, x, weight, winner, by.value, *ctx.geometry)
            if needed and grad is not None
            else None
            for by, needed in zip((By.X, By.WEIGHT), ctx.needs_input_grad, strict=False)
        ]
        return *grads, *[None] * ctx.rest


def conv_wta(x: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return _ConvWTA.apply(x, torch.ops.neaw._snapshot(weight), *rest)
