"""Two small differentiable ops that backward passes are built from."""

from typing import Any

import torch
from torch import Tensor

from neaw_kernels.registry import op, unobserved


class _Snapshot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return torch.ops.neaw._snapshot(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


@op("_snapshot(Tensor tensor) -> Tensor", lambda tensor: tensor.new_empty(tensor.shape), _Snapshot.apply)
def _snapshot(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def snapshot(tensor: Tensor) -> Tensor:
    """A copy that outlives a later update. Inductor would drop a plain clone, and read the updated weight."""
    return _snapshot(tensor) if unobserved([tensor]) else torch.ops.neaw._snapshot.default(tensor)


class _SumRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, target: Tensor, size: int) -> Tensor:
        ctx.save_for_backward(target)
        return torch.ops.neaw._sum_rows(rows, target, size)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, ctx.saved_tensors[0]), None, None


@op(
    "_sum_rows(Tensor rows, Tensor target, SymInt size) -> Tensor",
    lambda rows, target, size: rows.new_empty((size, *rows.shape[1:])),
    _SumRows.apply,
)
def _sum_rows(rows: Tensor, target: Tensor, size: int) -> Tensor:
    """Add each row to its target in a fixed order. Each call here is the one that avoids atomics on its device."""
    total = rows.new_zeros((size, *rows.shape[1:]))
    return total.index_add_(0, target, rows) if rows.is_cpu else total.index_put_((target,), rows, accumulate=True)
