"""The backward pass of `wta` from torch's ops: for any device, and itself differentiable."""

import torch
from torch import Tensor

from neaw_kernels.gradients import primitives  # noqa: F401  (registers _sum_rows)
from neaw_kernels.structures import WTAOutput, widest_float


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


def backward(x: Tensor, weight: Tensor, index: Tensor | None, out: WTAOutput, grad: WTAOutput) -> tuple[Tensor, Tensor]:
    """The gradients at `x` and `weight`. A field of `grad` that is None counts as zero."""
    if out.winner.ndim == 1:
        out, grad = (WTAOutput._make(None if t is None else t[None] for t in tensors) for tensors in (out, grad))
        grad_x, grad_w = backward(x[None], weight, None if index is None else index[None], out, grad)
        return grad_x[0], grad_w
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
        to_x, to_w = _pair_gradients(rows.index_select(0, point), column, w, neuron, torch.zeros_like(square), square)
        grad_x, grad_w = grad_x + torch.ops.neaw._sum_rows(to_x, point, rows.shape[0]), grad_w + to_w
    return grad_x.view_as(x), grad_w.view_as(weight)
