"""The backward pass of `wta` on the CPU, as one call of csrc/gradients."""

from typing import Any

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.checks.arguments import plain
from neaw_kernels.registry import op


def _fake(to_x: bool, to_weight: bool, x: Tensor, weight: Tensor, value: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return value.new_empty(x.shape if to_x else 0), value.new_empty(weight.shape if to_weight else 0)


@op(
    "_wta_backward(bool to_x, bool to_weight, Tensor x, Tensor weight, Tensor value, Tensor winner, Tensor winner_dist,"
    " Tensor nearest, Tensor nearest_dist, Tensor? index, Tensor? grad_value, Tensor? grad_winner_dist,"
    " Tensor? grad_nearest_dist) -> (Tensor, Tensor)",
    _fake,
)
def _wta_backward(to_x: bool, to_weight: bool, *tensors: Any) -> tuple[Tensor, Tensor]:
    """A gradient that is not asked for comes back empty."""
    x, weight, value, *_ = tensors
    grad_x, grad_weight = _fake(to_x, to_weight, x, weight, value)
    floats, integers = value.dtype, torch.int64
    dtypes = (floats, floats, floats, integers, floats, integers, floats, integers, floats, floats, floats)
    held = [None if tensor is None else plain(tensor, dtype) for tensor, dtype in zip(tensors, dtypes, strict=True)]
    held += [grad_x if to_x else None, grad_weight if to_weight else None]
    sizes = (len(value) if value.ndim == 2 else 1, value.shape[-1], *weight.shape[-2:])
    forms = (floats is torch.float64, weight.ndim == 3, x.ndim == value.ndim)
    native.load("_neaw_gradients").backward(sizes, *forms, list(map(native.address, held)), native.threads())
    return grad_x, grad_weight
