"""The loops over blocks as ops, so that torch.compile neither unrolls them nor recompiles for each batch size.

`x` is always a batch here; `batched` says whether the caller's was, for naming places.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from neaw_kernels.checks import arguments, values
from neaw_kernels.conv import blockwise, gradients
from neaw_kernels.conv.geometry import GEOMETRY_SCHEMA, Geometry
from neaw_kernels.conv.patches import empty_outputs
from neaw_kernels.registry import op
from neaw_kernels.rules import resolve_rule
from neaw_kernels.structures import compute_dtype, swap_order


@contextmanager
def _naming_pixels(x: Tensor, weight: Tensor, batched: bool) -> Iterator[None]:
    """A check names a bad value's place within a block. This names it in the caller's tensors."""
    try:
        yield
    except ValueError as error:
        try:
            values.magnitudes("x", x if batched else x[0])
            values.magnitudes("weight", weight)
        except ValueError as named:
            raise named from None
        raise error


def _fake_wta(x: Tensor, weight: Tensor, by_patch: bool, batched: bool, check: bool, *geometry: Any) -> Any:
    return swap_order(empty_outputs(x, weight, Geometry(*geometry), by_patch))


def _fake_change(x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return weight.new_empty(weight.shape, dtype=compute_dtype(x, weight))


@op(
    f"_conv_wta(Tensor x, Tensor weight, bool by_patch, bool batched, bool check, {GEOMETRY_SCHEMA}) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _fake_wta,
    gradients.conv_wta,
)
def _conv_wta(x: Tensor, weight: Tensor, by_patch: bool, batched: bool, check: bool, *geometry: Any) -> Any:
    with _naming_pixels(x, weight, batched):
        return swap_order(blockwise.outputs(blockwise.kernels_for(x, weight, Geometry(*geometry), check), by_patch))


@op(
    f"_conv_change(Tensor x, Tensor weight, str rule, float a, float b, bool batched, bool check, {GEOMETRY_SCHEMA}) "
    "-> Tensor",
    _fake_change,
)
def _conv_change(
    x: Tensor, weight: Tensor, rule: str, a: float, b: float, batched: bool, check: bool, *geometry: Any
) -> Tensor:
    arguments.rule(rule, a, b)
    with _naming_pixels(x, weight, batched):
        kernels = blockwise.kernels_for(x, weight, Geometry(*geometry), check)
        return blockwise.change(kernels, *resolve_rule(rule, a, b))


@op(
    f"_conv_gated_change(Tensor x, Tensor weight, Tensor nearest, Tensor gate, bool check, {GEOMETRY_SCHEMA}) "
    "-> Tensor",
    _fake_change,
)
def _conv_gated_change(x: Tensor, weight: Tensor, nearest: Tensor, gate: Tensor, check: bool, *geometry: Any) -> Tensor:
    if check:
        values.magnitudes("gate", gate.to(torch.promote_types(gate.dtype, torch.float32)))
    return blockwise.gated_change(blockwise.kernels_for(x, weight, Geometry(*geometry), False), nearest, gate)
