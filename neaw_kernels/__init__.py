"""Fused winner-take-all and local-learning ops for PyTorch. Importing this registers `torch.ops.neaw.*`."""

from neaw_kernels import losses
from neaw_kernels.functional import (
    apply_delta,
    stack_delta,
    stack_encode,
    stack_step,
    stack_steps,
    wta,
    wta_delta,
    wta_step,
)
from neaw_kernels.moments import local_moments
from neaw_kernels.rules import RULE_NAMES, activity_gate, resolve_rule
from neaw_kernels.structures import OneHot, WTAOutput

__all__ = [
    "RULE_NAMES",
    "OneHot",
    "WTAOutput",
    "activity_gate",
    "apply_delta",
    "local_moments",
    "losses",
    "resolve_rule",
    "stack_delta",
    "stack_encode",
    "stack_step",
    "stack_steps",
    "wta",
    "wta_delta",
    "wta_step",
]
