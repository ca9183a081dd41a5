"""The two ends of a rule's change: added to the weights, or handed to an optimiser as their gradient.

Both take `local_changes`, which returns each layer's change summed over this rank's clouds, then their number.
"""

from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

import neaw_kernels as nk
from neaw.distributed import sum_or_fail, sum_over_ranks
from neaw.layers.base import WTAModule
from neaw.layers.small_steps import keep_small_steps
from neaw_kernels.checks import arguments, values

Rates = float | Tensor | Sequence[float]


def apply_changes(
    layers: Sequence[WTAModule],
    local_changes: Callable[[], list[Tensor]],
    lr: Rates,
    synchronize: bool,
    group: "dist.ProcessGroup | None",
    check_finite: bool,
) -> None:
    """Update all `layers` or none."""
    weights = [layer.weight_to_update() for layer in layers]
    *changes, clouds = _global_changes(weights, local_changes, synchronize, group, check_finite)
    residuals = [layer.residual for layer in layers]
    nk.apply_delta(weights, changes, clouds, lr, residuals=residuals, check_finite=check_finite)


@torch.no_grad()
def accumulate_changes(
    layers: Sequence[WTAModule],
    local_changes: Callable[[], list[Tensor]],
    scale: float | Tensor,
    synchronize: bool,
    group: "dist.ProcessGroup | None",
    check_finite: bool,
) -> None:
    """Subtract `scale` times the mean change from the `.grad` of all `layers`, or of none."""
    weights = [layer.weight_to_update() for layer in layers]
    factor = torch.as_tensor(scale, dtype=torch.float64, device="cpu")
    arguments.require_shape("scale", factor, ())
    arguments.update(weights, None, factor)  # refuses half precision
    *changes, clouds = _global_changes(weights, local_changes, synchronize, group, check_finite)
    # A gradient has its weight's strides, as fused optimisers assume.
    grads = [
        torch.div(change, clouds.clamp(min=1), out=torch.empty_like(weight)).mul_(-factor)
        for weight, change in zip(weights, changes, strict=True)
    ]
    if check_finite:
        values.magnitudes("scale", factor)
        for number, grad in enumerate(grads):
            values.magnitudes(f"{values.weight_name(number, weights)}.grad", grad)
    for layer, grad in zip(layers, grads, strict=True):
        if layer.weight.grad is None:
            layer.weight.grad = grad
        else:
            layer.weight.grad += grad
        keep_small_steps(layer)


def _global_changes(
    weights: list[Tensor],
    local_changes: Callable[[], list[Tensor]],
    synchronize: bool,
    group: "dist.ProcessGroup | None",
    check_finite: bool,
) -> list[Tensor]:
    if not synchronize:
        return local_changes()
    if check_finite:
        return sum_or_fail(local_changes, [*weights, weights[0].new_zeros((), dtype=torch.int64)], group)
    return sum_over_ranks(local_changes(), group)
