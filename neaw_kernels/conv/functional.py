"""The functions that the convolutional layers call. Each image is a cloud, and its patches are the points.

`x` is `[B, C, *size]` or `[C, *size]`, and `weight` is `[K, C, *kernel]`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from neaw_kernels.checks import arguments
from neaw_kernels.conv import ops  # noqa: F401  (registers the ops)
from neaw_kernels.conv.geometry import Geometry
from neaw_kernels.structures import WTAOutput, swap_order


def conv_wta(x: Tensor, weight: Tensor, geometry: Geometry, *, check_finite: bool = True) -> WTAOutput:
    """`wta`, with the patches' three outputs as maps `[B, *map size]`. Only `value` carries a gradient."""
    images, batched = _batch(x, weight, geometry)
    out = swap_order(torch.ops.neaw._conv_wta.default(images, weight, True, batched, check_finite, *geometry))
    maps = [part.unflatten(1, geometry.map_size(x, weight)) for part in out[:3]]
    return WTAOutput(*(part if batched else part[0] for part in (*maps, *out[3:])))


@torch.no_grad()
def conv_delta(
    x: Tensor,
    weight: Tensor,
    geometry: Geometry,
    rule: str = "neaw",
    gate: Callable[[Tensor], Tensor] | None = None,
    a: float = 1.0,
    b: float = 1.0,
    *,
    check_finite: bool = True,
) -> tuple[Tensor, Tensor]:
    """The rule's change summed over the images, and their number. `gate` sees the whole batch's counts, once."""
    images, batched = _batch(x, weight, geometry)
    options = (batched, check_finite, *geometry)
    if gate is None:
        change = torch.ops.neaw._conv_change.default(images, weight, rule, a, b, *options)
    else:
        *_, counts, nearest, _ = torch.ops.neaw._conv_wta.default(images, weight, False, *options)
        gates = gate(counts)
        _require_tensor("gate", gates)
        arguments.require("gate", gates, arguments.GATE_DTYPES, x.device)
        arguments.require_shape("gate", gates, counts.shape)
        change = torch.ops.neaw._conv_gated_change.default(images, weight, nearest, gates, check_finite, *geometry)
    return change, torch.full((), images.shape[0], device=x.device)


def _require_tensor(name: str, given: object) -> None:
    if not isinstance(given, Tensor):
        raise TypeError(f"{name} is of type {type(given).__name__}; expected a torch.Tensor")
    if given.layout is not torch.strided:
        raise TypeError(f"{name} has layout {given.layout}; expected a dense tensor")


def _batch(x: Tensor, weight: Tensor, geometry: Geometry) -> tuple[Tensor, bool]:
    """`x`, checked and as a batch, and whether it was one."""
    _require_tensor("x", x)
    arguments.require("weight", weight, arguments.FLOATS, weight.device)
    arguments.require("x", x, arguments.FLOATS, weight.device)
    geometry.require_fit(x, weight)
    return (x, True) if x.ndim == weight.ndim else (x[None], False)
