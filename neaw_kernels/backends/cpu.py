"""The C++ kernels of csrc/cpu: this allocates their outputs, and describes the job to them."""

from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.backends.base import Backend
from neaw_kernels.checks.values import LIMIT
from neaw_kernels.native import address
from neaw_kernels.rules import Rule
from neaw_kernels.structures import Points, Update, WTAOutput, empty_output


class Task(IntEnum):
    """Mirrors `Task` in csrc/cpu/job.h."""

    FORWARD = 0
    DELTA = 1
    STACK_DELTA = 2
    STEP = 3
    APPLY = 4


LayerFields = tuple[float, ...]


_NO_POINTS = {
    dtype: Points(torch.empty(0, 0, dtype=dtype, device="cpu"), None, None) for dtype in (torch.float32, torch.float64)
}


def _layer(
    weight: Tensor,
    residual: Tensor | None = None,
    lr: float = 0.0,
    gate: Tensor | None = None,
    change: Tensor | None = None,
    out: Sequence[Tensor | None] = (),
) -> LayerFields:
    """The members of `Layer` in csrc/cpu/job.h. The outputs that are left off the end are null."""
    shape = weight.shape
    fields = (shape[-2], shape[-1], weight.data_ptr(), address(residual), lr)
    return (*fields, *map(address, (gate, change, *out))) if out or change is not None else fields


def _learning(update: Update) -> tuple[Sequence[Tensor], Sequence[Tensor | None], Sequence[float]]:
    """The layers' weights, residuals and rates."""
    weights, residuals, lr = update
    return weights, residuals or [None] * len(weights), lr.tolist() if lr.ndim else [lr.item()] * len(weights)


def instruction_sets() -> list[str]:
    """Those that this CPU runs, fastest first."""
    return list(native.load("_neaw_cpu").instruction_sets)


def threads() -> int:
    """torch's thread count; but 1 in a forked child, and in a build without OpenMP."""
    return int(native.load("_neaw_cpu").usable_threads(native.threads()))


class CpuBackend(Backend):
    def __init__(self, instruction_set: str | None = None) -> None:
        available = instruction_sets()
        if instruction_set not in (None, *available):
            raise ValueError(f"this CPU runs the instruction sets {', '.join(available)}, not {instruction_set!r}")
        self._isa = available.index(instruction_set) if instruction_set else 0
        self._native = native.load("_neaw_cpu").run

    def _run(
        self,
        task: Task,
        points: Points,
        layers: list[LayerFields],
        check: bool,
        rule: Rule | None = None,
        features: Tensor | None = None,
        schedule: tuple[int, int, int] = (0, 0, 0),
        per_cloud: bool = False,
    ) -> bool:
        x, index, lengths, _ = points
        shape = x.shape
        data = (shape[0], shape[1], x.data_ptr(), index is not None, address(index), address(lengths))
        options = (self._isa, task, x.dtype is torch.float64, check, per_cloud, native.threads())
        return self._native(options, data, schedule, layers, address(features), rule or (0, 0, 0, 0))

    def assign(self, points: Points, weight: Tensor) -> WTAOutput:
        out = self.fused_assign(points, weight, check=False)
        assert out is not None, "only a checked job is declined"
        return out

    def delta(self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None) -> Tensor:
        change = self.fused_delta(points, weight, out, rule, gate, check=False)
        assert change is not None, "only a checked job is declined"
        return change

    def own_gate(self, counts: Tensor, rule: Rule, dtype: torch.dtype) -> None:
        """The kernel reads it off the counts."""

    def fused_assign(self, points: Points, weight: Tensor, check: bool) -> WTAOutput | None:
        out = empty_output(points.x, weight.shape[-2], points.x.dtype)
        layers = [_layer(weight, out=out)]
        return out if self._run(Task.FORWARD, points, layers, check, per_cloud=weight.ndim == 3) else None

    def fused_delta(
        self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None, check: bool
    ) -> Tensor | None:
        change = torch.empty_like(weight)
        layers = [_layer(weight, gate=gate, change=change, out=out)]
        return change if self._run(Task.DELTA, points, layers, check, rule) else None

    def fused_step(
        self, points: Points, update: Update, rule: Rule, gate: Tensor | None, check: bool
    ) -> WTAOutput | None:
        out = empty_output(points.x, update.weights[0].shape[0], points.x.dtype)
        (weight,), (residual,), (rate,) = _learning(update)
        layers = [_layer(weight, residual, rate, gate, out=out)]
        return out if self._run(Task.STEP, points, layers, check, rule) else None

    def fused_encode(self, points: Points, weights: Sequence[Tensor], check: bool) -> Tensor | None:
        features = points.x.new_empty(points.x.shape[0], weights[-1].shape[0])
        layers = list(map(_layer, weights))
        return features if self._run(Task.FORWARD, points, layers, check, features=features) else None

    def fused_stack_delta(
        self, points: Points, weights: Sequence[Tensor], rule: Rule, check: bool
    ) -> tuple[list[Tensor], list[Tensor]] | None:
        changes = [torch.empty_like(weight) for weight in weights]
        counts = [weight.new_empty(points.x.shape[0], weight.shape[0], dtype=torch.int64) for weight in weights]
        layers = [
            _layer(weight, change=change, out=(None, None, None, wins))
            for weight, change, wins in zip(weights, changes, counts, strict=True)
        ]
        return (changes, counts) if self._run(Task.STACK_DELTA, points, layers, check, rule) else None

    def fused_stack_step(self, points: Points, update: Update, rule: Rule, check: bool) -> Tensor | None:
        layers = list(map(_layer, *_learning(update)))
        features = points.x.new_empty(points.x.shape[0], update.weights[-1].shape[0])
        return features if self._run(Task.STEP, points, layers, check, rule, features) else None

    def fused_steps(
        self, data: Points, order: Tensor, batch_size: int, update: Update, rule: Rule, check: bool
    ) -> bool:
        layers = list(map(_layer, *_learning(update)))
        return self._run(Task.STEP, data, layers, check, rule, schedule=(address(order), len(order), batch_size))

    def fused_apply(self, update: Update, changes: Sequence[Tensor], clouds: Tensor, check: bool) -> bool:
        count, (weights, residuals, rates) = clouds.item(), _learning(update)
        if check and not all(abs(number) <= LIMIT for number in (count, *rates)):
            return False
        layers = [
            _layer(weight if weight.ndim == 2 else weight.view(1, -1), residual, rate / max(count, 1), change=change)
            for weight, residual, rate, change in zip(weights, residuals, rates, changes, strict=True)
        ]
        return self._run(Task.APPLY, _NO_POINTS[changes[0].dtype], layers, check)
