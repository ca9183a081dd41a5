"""What `wta` and `stack_encode` record for autograd."""

from typing import Any

import torch
from torch import Tensor

from neaw_kernels.checks import arguments
from neaw_kernels.gradients import composed, cpu, primitives  # noqa: F401  (registers the ops)
from neaw_kernels.registry import call
from neaw_kernels.structures import WTAOutput, swap_order


class _WTA(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, index: Tensor | None, *options: Any) -> Any:
        out = call("wta", x, weight, index, *options)
        ctx.save_for_backward(x, weight, index, *out)
        ctx.set_materialize_grads(False)
        ctx.native = x.is_cpu and options[1] != "reference"
        return tuple(out)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        x, weight, index, *saved = ctx.saved_tensors
        to_x, to_weight, *_ = ctx.needs_input_grad
        if ctx.native and not torch.is_grad_enabled():  # it is on where a second derivative will follow
            grad_x, grad_weight = call(
                "_wta_backward", to_x, to_weight, x, weight, *saved[:3], *saved[4:], index, grads[0], grads[2], grads[5]
            )
        else:
            out, grad = WTAOutput(*swap_order(saved)), WTAOutput(*swap_order(grads))
            grad_x, grad_weight = composed.backward(x, weight, index, out, grad)
        # Autograd casts each to its input's dtype.
        return grad_x if to_x else None, grad_weight if to_weight else None, None, None, None, None


def wta(
    x: Tensor,
    weight: Tensor,
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    return _WTA.apply(x, primitives.snapshot(weight), index, lengths, backend, check_finite)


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
            x, index, *_ = call("wta", x, weight, index, lengths, backend, check_finite)
        except ValueError as error:
            raise type(error)(f"at weights[{layer}]: {error}") from None
    assert index is not None  # a stack has a layer
    # Each feature is the value of the lowest point that reaches it. Slot N holds a 0 for neurons that have none.
    size, winner, shape = x.shape[-1], index.clamp(min=0), (*x.shape[:-1], weights[-1].shape[0])
    largest = x.new_zeros(shape).scatter_reduce(-1, winner, x.detach(), "amax")
    candidates = torch.where(x == largest.gather(-1, winner), torch.arange(size, device=x.device), size)
    lowest = winner.new_full(shape, size).scatter_reduce(-1, winner, torch.where(x > 0, candidates, size), "amin")
    return torch.nn.functional.pad(x, (0, 1)).gather(-1, lowest)
