"""Gives `torch.optim.SGD` the rounding residual that `learn` has.

SGD's step shrinks with the gradient, and NeAW's is so small that float32 can round it away whole. So after each step
a hook sets what SGD meant to add beside what it did add, and carries the difference. It touches only weights whose
`.grad` a layer has just supplied, and moves none by more than rounding could have.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook
from torch.utils.weak import WeakIdKeyDictionary

import neaw_kernels as nk
from neaw.layers.base import WTAModule

_AWAITING_STEP = WeakIdKeyDictionary()
"""For each weight with a rule's gradient: a copy of it from before the step, and its residual."""


def keep_small_steps(layer: WTAModule) -> None:
    """Have what SGD's next step of `layer` rounds away go to its residual."""
    _install_hook()
    _AWAITING_STEP[layer.weight] = (layer.weight.detach().clone(), layer.residual)


@cache
def _install_hook() -> None:
    # A layer never sees its optimiser, so the hook has to be the one that all optimisers share.
    register_optimizer_step_post_hook(_carry_rounding)


@torch.no_grad()
def _carry_rounding(optimizer: Optimizer, *_: Any) -> None:
    if not _AWAITING_STEP:
        return
    for group in optimizer.param_groups:
        for weight in group["params"]:
            before, residual = _AWAITING_STEP.pop(weight, (None, None))
            if before is None or weight.grad is None or not isinstance(optimizer, torch.optim.SGD):
                continue
            lost = _intended_step(optimizer, group, weight, before).sub_(weight - before)
            # More than a rounding means that the step was not the one assumed, as in a subclass.
            lost = torch.where(lost.abs() <= weight.abs() * torch.finfo(weight.dtype).eps, lost, 0)
            nk.apply_delta([weight], [lost], 1, 1.0, [residual], check_finite=False)


def _intended_step(optimizer: Optimizer, group: dict[str, Any], weight: Tensor, before: Tensor) -> Tensor:
    assert weight.grad is not None
    direction = -weight.grad if group["maximize"] else weight.grad
    if group["weight_decay"]:
        direction = direction + group["weight_decay"] * before
    if group["momentum"] and (velocity := optimizer.state[weight].get("momentum_buffer")) is not None:
        direction = direction + group["momentum"] * velocity if group["nesterov"] else velocity
    return direction * -group["lr"]
