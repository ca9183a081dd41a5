"""Gradients of the values, distances and features, with the chosen indices held fixed."""

from typing import Any

import torch
from torch import Tensor

from neaw_kernels.checks import arguments
from neaw_kernels.registry import op
from neaw_kernels.structures import WTAOutput, swap_order, widest_float


class _Snapshot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return torch.ops.neaw._snapshot(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


@op("_snapshot(Tensor tensor) -> Tensor", lambda tensor: tensor.new_empty(tensor.shape), _Snapshot.apply)
def _snapshot(tensor: Tensor) -> Tensor:
    """A copy that outlives a later update. Inductor would drop a plain clone, and read the updated weight."""
    return tensor.clone(memory_format=torch.contiguous_format)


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


def _pair_gradients(
    x: Tensor, column: Tensor | None, w: Tensor, neuron: Tensor, product: Tensor, square: Tensor
) -> tuple[Tensor, Tensor]:
    """Gradients to `x` and `w` of `sum(product * (x . w_k) + square * |x - w_k|^2 / 2)`, one `neuron` k for each x."""
    sum_rows = torch.ops.neaw._sum_rows
    if column is None:
        chosen = w.index_select(0, neuron)
        pull = square[:, None] * (x - chosen)
        return product[:, None] * chosen + pull, sum_rows(product[:, None] * x - pull, neuron, w.shape[0])
    # A one-hot pair adds a multiple of its row and one entry; the two nearly cancel when the pair is close.
    x, w, product, square = (t.to(widest_float(t.device)) for t in (x, w, product, square))
    entry = neuron * w.shape[1] + column.clamp(0, w.shape[1] - 1)
    chosen = w.flatten().index_select(0, entry)
    entries = sum_rows((product - square) * x, entry, w.numel()).view_as(w)
    return product * chosen + square * (x - chosen), entries + sum_rows(square, neuron, w.shape[0])[:, None] * w


def _per_distance(grad: Tensor, distance: Tensor, real: Tensor) -> Tensor:
    usable = real & (distance > 0)
    return torch.where(usable, grad, 0) / torch.where(usable, distance, 1)


class _WTA(torch.autograd.Function):
    """`wta` on batched input."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, index: Tensor | None, batched: bool, *options: Any) -> Any:
        if batched:
            out = torch.ops.neaw.wta(x, weight, index, *options)
        else:  # errors then name places as the caller knows them
            out = [t.unsqueeze_(0) for t in torch.ops.neaw.wta(x[0], weight, index, *options)]
            index = None if index is None else index[None]
        ctx.save_for_backward(x, weight, index, *out)
        ctx.set_materialize_grads(False)
        return tuple(out)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        x, weight, index, *saved = ctx.saved_tensors
        out, grad = WTAOutput(*swap_order(saved)), WTAOutput(*swap_order(grads))
        (clouds, size), neurons, dtype = out.winner.shape, weight.shape[-2], out.value.dtype
        real = out.winner >= 0
        rows = torch.where(real if index is not None else real[..., None], x, 0).flatten(0, 1).to(dtype)
        column = None if index is None else index.flatten().long()
        w = weight.flatten(0, -2).to(dtype)
        cloud = torch.arange(clouds, device=x.device)[:, None]
        first_row = cloud * (neurons if weight.ndim == 3 else 0)
        grad_x, grad_w = torch.zeros_like(rows), torch.zeros_like(w)
        if grad.value is not None or grad.winner_dist is not None:
            zero = torch.zeros_like(out.value)
            product = zero if grad.value is None else torch.where(out.value > 0, grad.value, 0)
            square = zero if grad.winner_dist is None else _per_distance(grad.winner_dist, out.winner_dist, real)
            neuron = (first_row + out.winner.clamp(min=0)).flatten()
            grad_x, grad_w = _pair_gradients(rows, column, w, neuron, product.flatten(), square.flatten())
        if grad.nearest_dist is not None and size > 0:
            square = _per_distance(grad.nearest_dist, out.nearest_dist, out.nearest >= 0).flatten()
            point = (cloud * size + out.nearest.clamp(min=0)).flatten()
            neuron = (first_row + torch.arange(neurons, device=x.device)).flatten()
            column = None if column is None else column.index_select(0, point)
            to_x, to_w = _pair_gradients(
                rows.index_select(0, point), column, w, neuron, torch.zeros_like(square), square
            )
            grad_x, grad_w = grad_x + torch.ops.neaw._sum_rows(to_x, point, rows.shape[0]), grad_w + to_w
        return grad_x.view_as(x).to(x.dtype), grad_w.view_as(weight).to(weight.dtype), *[None] * 5


def wta(
    x: Tensor,
    weight: Tensor,
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    batched = x.ndim != (2 if index is None else 1)
    weight = torch.ops.neaw._snapshot(weight)
    out = _WTA.apply(x if batched else x[None], weight, index, batched, lengths, backend, check_finite)
    return out if batched else tuple(tensor[0] for tensor in out)


def stack_encode(
    x: Tensor,
    weights: list[Tensor],
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    x = x.to(arguments.points(x, index, lengths, weights).x.dtype)
    for layer, weight in enumerate(weights):
        try:
            x, index, *_ = torch.ops.neaw.wta(x, weight, index, lengths, backend, check_finite)
        except ValueError as error:
            raise type(error)(f"at weights[{layer}]: {error}") from None
    assert index is not None  # a stack has a layer
    # Each feature is the value of the lowest point that reaches it. Slot N holds a 0 for neurons that have none.
    size, winner, shape = x.shape[-1], index.clamp(min=0), (*x.shape[:-1], weights[-1].shape[0])
    largest = x.new_zeros(shape).scatter_reduce(-1, winner, x.detach(), "amax")
    candidates = torch.where(x == largest.gather(-1, winner), torch.arange(size, device=x.device), size)
    lowest = winner.new_full(shape, size).scatter_reduce(-1, winner, torch.where(x > 0, candidates, size), "amin")
    return torch.nn.functional.pad(x, (0, 1)).gather(-1, lowest)
