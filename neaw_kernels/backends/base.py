"""What a backend supplies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from neaw_kernels.rules import Rule, activity_gate
from neaw_kernels.structures import Points, Update, WTAOutput


class Backend(ABC):
    """The arithmetic of the ops, and nothing else: `neaw_kernels.engine` checks inputs and composes the rest.

    `assign` and `delta` are enough for every op. They get contiguous tensors of one float dtype, change none of them,
    and stay in bounds whatever the tensors hold.

    Each `fused_*` method does a whole op from the same kernels, with the same guarantees about its inputs. It runs
    before any value check. It may decline, by returning None or False with nothing written, and with `check` it must
    decline anything that `neaw_kernels.checks.values` could refuse; the engine then composes the op, naming any fault.
    """

    @abstractmethod
    def assign(self, points: Points, weight: Tensor) -> WTAOutput:
        """One layer's outputs, for a weight `[K, D]` or `[B, K, D]`."""

    @abstractmethod
    def delta(self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None) -> Tensor:
        """The change `[K, D]`, summed over the clouds. A gated rule has the caller's `gate [B, K]` or `own_gate`."""

    def own_gate(self, counts: Tensor, rule: Rule, dtype: torch.dtype) -> Tensor | None:
        """NeAW's gate, as `delta` wants it."""
        return activity_gate(counts, rule.a, rule.b, dtype)

    def fused_assign(self, points: Points, weight: Tensor, check: bool) -> WTAOutput | None:
        return None

    def fused_delta(
        self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None, check: bool
    ) -> Tensor | None:
        return None

    def fused_step(
        self, points: Points, update: Update, rule: Rule, gate: Tensor | None, check: bool
    ) -> WTAOutput | None:
        return None

    def fused_encode(self, points: Points, weights: Sequence[Tensor], check: bool) -> Tensor | None:
        """The features."""
        return None

    def fused_stack_delta(
        self, points: Points, weights: Sequence[Tensor], rule: Rule, check: bool
    ) -> tuple[list[Tensor], list[Tensor]] | None:
        """Each layer's change, and its counts."""
        return None

    def fused_stack_step(self, points: Points, update: Update, rule: Rule, check: bool) -> Tensor | None:
        """The features from before the step."""
        return None

    def fused_steps(
        self, data: Points, order: Tensor, batch_size: int, update: Update, rule: Rule, check: bool
    ) -> bool:
        """With `check`, this one may decline part of the way: the engine restores the weights."""
        return False

    def fused_apply(self, update: Update, changes: Sequence[Tensor], clouds: Tensor, check: bool) -> bool:
        return False
