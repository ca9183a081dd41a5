"""The values that pass between callers, ops and backends."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class OneHot(NamedTuple):
    """The vectors `value * e_index`; both tensors are `[B, N]`."""

    index: Tensor  # type: ignore[assignment]
    value: Tensor


class WTAOutput(NamedTuple):
    """What one layer computes: three tensors `[B, N]`, then three `[B, K]`."""

    winner: Tensor
    value: Tensor
    winner_dist: Tensor
    counts: Tensor
    nearest: Tensor
    nearest_dist: Tensor

    @property
    def code(self) -> OneHot:
        """The layer's output, and the next layer's input."""
        return OneHot(self.winner, self.value)


def swap_order(outputs: Sequence[T]) -> tuple[T, ...]:
    """From `WTAOutput`'s order to the ops', or back. Ops put `value` first: `opcheck` needs a float there."""
    return (outputs[1], outputs[0], *outputs[2:])


class Points(NamedTuple):
    """A layer's input as a backend gets it: batched and contiguous, in float32 or float64 and int64."""

    x: Tensor  # [B, N, D], or the values [B, N] of one-hot input
    index: Tensor | None  # type: ignore[assignment]
    lengths: Tensor | None
    batched: bool = True  # whether the caller's tensors had B

    def real(self) -> Tensor:
        """`[B, N]`, false on padding."""
        if self.lengths is None:
            return torch.ones(self.x.shape[:2], dtype=torch.bool, device=self.x.device)
        return torch.arange(self.x.shape[1], device=self.x.device) < self.lengths[:, None]

    def non_empty(self) -> Tensor:
        """How many clouds hold a point."""
        if self.lengths is None or self.x.shape[1] == 0:
            return torch.full((), self.x.shape[0] if self.x.shape[1] else 0, device=self.x.device)
        return self.lengths.count_nonzero()

    def after(self, out: WTAOutput) -> "Points":
        """The next layer's input."""
        return Points(out.value, out.winner, self.lengths, self.batched)

    def select(self, clouds: Tensor) -> "Points":
        index, lengths = (None if t is None else t.index_select(0, clouds) for t in (self.index, self.lengths))
        return Points(self.x.index_select(0, clouds), index, lengths)


class Update(NamedTuple):
    """The tensors that a step changes in place, as the caller laid them out, and their rates."""

    weights: Sequence[Tensor]
    residuals: Sequence[Tensor] | None
    lr: Tensor  # 0-dim or one a layer, on the CPU or the weights' device

    def tensors(self) -> Sequence[Tensor]:
        return [*self.weights, *self.residuals] if self.residuals else self.weights


def empty_output(x: Tensor, neurons: int, dtype: torch.dtype) -> WTAOutput:
    """Uninitialised outputs for batched `x`."""
    clouds, points, *_ = x.shape
    winner, counts = x.new_empty(clouds, points, dtype=torch.int64), x.new_empty(clouds, neurons, dtype=torch.int64)
    value, nearest_dist = x.new_empty(clouds, points, dtype=dtype), x.new_empty(clouds, neurons, dtype=dtype)
    return WTAOutput(winner, value, torch.empty_like(value), counts, torch.empty_like(counts), nearest_dist)


def compute_dtype(*inputs: Tensor | None) -> torch.dtype:
    """Every op computes in float64 if one of its float inputs is, else in float32."""
    for tensor in inputs:
        if tensor is not None and tensor.dtype is torch.float64:
            return torch.float64
    return torch.float32


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64
