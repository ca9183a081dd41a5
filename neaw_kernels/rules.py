"""The learning rules. Each changes `w_k` by `sum(alpha * (x - gamma * w_k)) / n_c`; kernels see only coefficients."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor


class Coefficient(IntEnum):
    """Mirrored by `Coefficient` in csrc/common/rule.h."""

    ZERO = 0
    ONE = 1
    VALUE = 2  # the point's output y
    GATE = 3  # the neuron's gate; the sum then runs over its nearest point, not over the points that it won


class Rule(NamedTuple):
    alpha: Coefficient
    gamma: Coefficient
    a: float = 1.0  # the gate of a neuron that wins less than its share
    b: float = 1.0  # minus the gate of one that wins more

    @property
    def gated(self) -> bool:
        return self.alpha is Coefficient.GATE


RULES = {
    "neaw": (Coefficient.GATE, Coefficient.ONE),
    "hebb": (Coefficient.VALUE, Coefficient.ZERO),
    "oja": (Coefficient.VALUE, Coefficient.VALUE),
    "grossberg": (Coefficient.VALUE, Coefficient.ONE),
    "kmeans": (Coefficient.ONE, Coefficient.ONE),
}
_NEAW_SIGNS = {"neaw-h": (1.0, -1.0), "neaw-ah": (-1.0, 1.0)}
RULE_NAMES = (*RULES, *_NEAW_SIGNS)


def resolve_rule(name: str, a: float = 1.0, b: float = 1.0) -> tuple[str, float, float]:
    """Turn any of `RULE_NAMES` into one of the five basic rules, with its `a` and `b`."""
    if name in RULES:
        return name, a, b
    if name in _NEAW_SIGNS:
        sign_a, sign_b = _NEAW_SIGNS[name]
        return "neaw", sign_a * a, sign_b * b
    raise ValueError(f"rule is {name!r}; choose one of {', '.join(RULE_NAMES)}")


def activity_gate(counts: Tensor, a: float = 1.0, b: float = 1.0, dtype: torch.dtype = torch.float32) -> Tensor:
    """NeAW's gate for `counts [B, K]`: `a` below a neuron's fair share of the cloud, `-b` above it, 0 at it."""
    surplus = counts * counts.shape[-1] - counts.sum(-1, keepdim=True)
    return a * (surplus < 0).to(dtype) - b * (surplus > 0).to(dtype)
