"""Checks of shapes, dtypes and devices, which turn a caller's arguments into what backends take."""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter

import torch
from torch import Tensor

from neaw_kernels.checks.values import LIMIT, weight_name
from neaw_kernels.rules import RULES, Rule, resolve_rule
from neaw_kernels.structures import Points, Update, WTAOutput, compute_dtype

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
GATE_DTYPES = (*FLOATS, *INTEGERS, torch.bool)
MAX_SIZE = 2**31 - 2**10  # kernels number a cloud's points, neurons and inputs with 32 bits, rounded up to tiles
_OUTPUT_NAMES = [f"out.{field}" for field in WTAOutput._fields]
_layout = attrgetter("shape", "dtype", "device")


def require(name: str, tensor: Tensor, dtypes: Sequence[torch.dtype], device: torch.device) -> None:
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} has dtype {tensor.dtype}; expected one of {', '.join(map(str, dtypes))}")
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but the other tensors are on {device}")


def require_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> None:
    if tensor.shape != tuple(shape):
        raise ValueError(f"{name} has shape {list(tensor.shape)}; expected {list(shape)}")


def plain(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor`, contiguous and in `dtype`; copied only where it has to be."""
    return (tensor if tensor.dtype is dtype else tensor.to(dtype, memory_format=torch.contiguous_format)).contiguous()


def points(
    x: Tensor, index: Tensor | None, lengths: Tensor | None, weights: Sequence[Tensor], per_cloud: bool = False
) -> Points:
    """Check an input against the stack of weights that it feeds; `per_cloud` allows a weight `[B, K, D]`."""
    device, shape = x.device, x.shape
    require("x", x, FLOATS, device)
    full = 3 if index is None else 2
    batched = len(shape) == full
    if not batched and len(shape) != full - 1:
        expected = "[B, N, D] or [N, D]" if index is None else "one-hot values [B, N] or [N]"
        raise ValueError(f"x has shape {list(x.shape)}; expected {expected}")
    if index is not None:
        require("index", index, INTEGERS, device)
        require_shape("index", index, x.shape)
        index = plain(index if batched else index[None], torch.int64)
    if not batched:
        x, shape = x[None], torch.Size((1, *shape))
    if shape[1] > MAX_SIZE:
        raise ValueError(f"x has {shape[1]} points a cloud; the limit is {MAX_SIZE}")
    if lengths is not None:
        require("lengths", lengths, INTEGERS, device)
        lengths = plain(lengths if batched else lengths.reshape(-1), torch.int64)
        require_shape("lengths", lengths, shape[:1])
    _check_stack(weights, shape[2] if index is None else None, shape[0] if per_cloud else None, device)
    return Points(plain(x, compute_dtype(x, *weights)), index, lengths, batched)


def _check_stack(weights: Sequence[Tensor], inputs: int | None, clouds: int | None, device: torch.device) -> None:
    if not weights:
        raise ValueError("weights is empty; a stack needs at least one layer")
    for layer, weight in enumerate(weights):
        if weight.dtype not in FLOATS or weight.device != device:  # spares a small call the naming
            require(weight_name(layer, weights), weight, FLOATS, device)
        shape = weight.shape
        if len(shape) != 2 and not (len(shape) == 3 and clouds is not None and shape[0] == clouds):
            fault = "; expected [K, D]" + ("" if clouds is None else f" or [{clouds}, K, D]")
        elif not (0 < (neurons := shape[-2]) <= MAX_SIZE and 0 < (width := shape[-1]) <= MAX_SIZE):
            fault = f"; K and D must be from 1 to {MAX_SIZE}"
        elif inputs is not None and width != inputs:
            fault = f", so D = {width}, but {'the layer before it gives' if layer else 'x has'} D = {inputs}"
        else:
            inputs = neurons
            continue
        raise ValueError(f"{weight_name(layer, weights)} has shape {list(shape)}{fault}")


@lru_cache(maxsize=64)
def rule(name: str, a: float, b: float) -> Rule:
    for label, number in (("a", a), ("b", b)):
        if not abs(number) <= LIMIT:
            raise ValueError(f"{label} is {number}; it must be finite and at most {LIMIT:g} in magnitude")
    name, a, b = resolve_rule(name, a, b)
    return Rule(*RULES[name], a, b)


def gate(gate: Tensor | None, rule: Rule, points: Points, weight: Tensor) -> Tensor | None:
    if gate is None:
        return None
    if not rule.gated:
        raise ValueError("gate replaces the gate of rule 'neaw'; the other rules have none")
    require("gate", gate, GATE_DTYPES, points.x.device)
    return _batched("gate", gate, points, weight.shape[0], points.x.dtype)


def output(out: WTAOutput, points: Points, weight: Tensor) -> WTAOutput:
    """Check outputs that a caller hands back."""
    x, neurons = points.x, weight.shape[0]
    (clouds, length, *_), floats, device = x.shape, x.dtype, x.device
    sizes, dtypes = (length,) * 3 + (neurons,) * 3, (torch.int64, floats, floats, torch.int64, torch.int64, floats)
    checked = []
    for name, tensor, size, dtype in zip(_OUTPUT_NAMES, out, sizes, dtypes, strict=True):
        if points.batched and _layout(tensor) == ((clouds, size), dtype, device):  # the quick test first
            checked.append(tensor.contiguous())
        else:
            require(name, tensor, INTEGERS if dtype is torch.int64 else FLOATS, device)
            checked.append(_batched(name, tensor, points, size, dtype))
    return WTAOutput(*checked)


def _batched(name: str, tensor: Tensor, points: Points, size: int, dtype: torch.dtype) -> Tensor:
    require_shape(name, tensor, (points.x.shape[0], size) if points.batched else (size,))
    return plain(tensor if points.batched else tensor[None], dtype)


def update(weights: Sequence[Tensor], residuals: Sequence[Tensor] | None, lr: Tensor) -> Update:
    for layer, weight in enumerate(weights):
        if weight.dtype is not torch.float32 and weight.dtype is not torch.float64:
            raise TypeError(
                f"{weight_name(layer, weights)} has dtype {weight.dtype}, which would round a step away; "
                "keep weights that learn in float32 or float64"
            )
    if lr.dtype is not torch.float64 or not lr.is_cpu or lr.ndim:  # anything but what a plain number becomes
        lr = _rates(lr, weights)
    if residuals is not None:
        like_weights("residual", residuals, weights, same_dtype=True)
    result = Update(weights, residuals, lr)
    written = result.tensors()
    for tensor in written:
        if not tensor.is_contiguous() and 0 in tensor.stride():
            raise ValueError("a weight or residual is an expanded view, which cannot be updated in place; clone it")
    if len(set(map(Tensor.data_ptr, written))) < len(written):
        raise ValueError("two weights or residuals share their memory; each needs its own to be updated")
    return result


def _rates(lr: Tensor, weights: Sequence[Tensor]) -> Tensor:
    require("lr", lr, FLOATS, lr.device if lr.is_cpu else weights[0].device)
    if lr.shape not in ((), (1,), (len(weights),)):
        raise ValueError(f"lr has shape {list(lr.shape)}; expected one rate, or one for each of {len(weights)} layers")
    return lr.reshape(()) if lr.shape == (1,) else lr


def like_weights(name: str, tensors: Sequence[Tensor], weights: Sequence[Tensor], same_dtype: bool = False) -> None:
    if len(tensors) != len(weights):
        raise ValueError(f"there are {len(weights)} weights, but {len(tensors)} {name}s")
    for layer, (tensor, weight) in enumerate(zip(tensors, weights, strict=True)):
        if _layout(tensor) == _layout(weight):
            continue
        require(f"{name}s[{layer}]", tensor, (weight.dtype,) if same_dtype else FLOATS, weight.device)
        require_shape(f"{name}s[{layer}]", tensor, weight.shape)


def order(order: Tensor, batch_size: int, points: Points) -> Tensor:
    if not points.batched:
        raise ValueError("data is a single cloud; expected a set of clouds, [M, N, D] or one-hot [M, N]")
    require("order", order, INTEGERS, order.device if order.is_cpu else points.x.device)
    if order.ndim != 1:
        raise ValueError(f"order has shape {list(order.shape)}; expected one cloud number after another")
    if batch_size < 1:
        raise ValueError(f"batch_size is {batch_size}; it must be at least 1")
    if order.numel() and not points.x.shape[0]:
        raise ValueError("order names clouds, but data holds none")
    return plain(order.to(points.x.device), torch.int64)


def changes(changes: Sequence[Tensor], clouds: Tensor, weights: Sequence[Tensor]) -> None:
    if not weights:
        raise ValueError("weights is empty; there is nothing to update")
    device = weights[0].device
    for layer, weight in enumerate(weights):
        if weight.dtype not in FLOATS or weight.device != device:  # spares a small call the naming
            require(weight_name(layer, weights), weight, FLOATS, device)
    like_weights("change", changes, weights)
    require("clouds", clouds, (*INTEGERS, *FLOATS), clouds.device if clouds.is_cpu else device)
    require_shape("clouds", clouds, ())
