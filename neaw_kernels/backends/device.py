"""What the Triton and CUDA backends share: every fused op is one job, and its checks cost one wait for the GPU."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from neaw_kernels.backends.base import Backend
from neaw_kernels.checks import values
from neaw_kernels.rules import Rule
from neaw_kernels.structures import Points, Update, WTAOutput

T = TypeVar("T")


class Job(NamedTuple):
    """One pass through a stack. With a rule, it applies `update`, or else returns each layer's change and counts."""

    points: Points
    weights: Sequence[Tensor]
    rule: Rule | None = None
    gate: Tensor | None = None
    update: Update | None = None
    pooled: bool = False  # whether to return the last layer's features in place of its outputs

    @property
    def returns_changes(self) -> bool:
        return self.rule is not None and self.update is None

    @property
    def returns_outputs(self) -> bool:
        return not (self.pooled or self.returns_changes)


class Results(NamedTuple):
    """Whichever of these the job asked for."""

    out: WTAOutput | None
    features: Tensor | None
    changes: list[Tensor]
    counts: list[Tensor]


def on_device_of(tensor: Tensor) -> AbstractContextManager:
    """Make the tensor's GPU the current one. CPU tensors come from Triton's interpreter and the CUDA emulation."""
    return torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext()


def unread_fault(like: Tensor) -> Tensor:
    """A place for the kernels' flag, where nobody is going to look."""
    return torch.empty((), dtype=torch.int32, device=like.device)


class DeviceBackend(Backend):
    """Kernels set `fault` when they meet or make a value that the checks might refuse; they never stop for it."""

    @abstractmethod
    def run(self, job: Job, fault: Tensor) -> Results: ...

    @abstractmethod
    def run_steps(self, job: Job, order: Tensor, batch_size: int, fault: Tensor) -> None:
        """The job's update for each batch of `order`, whose entries may be out of range."""

    def assign(self, points: Points, weight: Tensor) -> WTAOutput:
        with on_device_of(weight):
            out = self.run(Job(points, [weight]), unread_fault(weight)).out
        assert out is not None
        return out

    def fused_assign(self, points: Points, weight: Tensor, check: bool) -> WTAOutput | None:
        results = self._fused(Job(points, [weight]), check)
        return None if results is None else results.out

    def fused_step(
        self, points: Points, update: Update, rule: Rule, gate: Tensor | None, check: bool
    ) -> WTAOutput | None:
        results = self._fused(Job(points, update.weights, rule, gate, update), check)
        return None if results is None else results.out

    def fused_encode(self, points: Points, weights: Sequence[Tensor], check: bool) -> Tensor | None:
        results = self._fused(Job(points, weights, pooled=True), check)
        return None if results is None else results.features

    def fused_stack_delta(
        self, points: Points, weights: Sequence[Tensor], rule: Rule, check: bool
    ) -> tuple[list[Tensor], list[Tensor]] | None:
        results = self._fused(Job(points, weights, rule), check)
        return None if results is None else (results.changes, results.counts)

    def fused_stack_step(self, points: Points, update: Update, rule: Rule, check: bool) -> Tensor | None:
        results = self._fused(Job(points, update.weights, rule, None, update, pooled=True), check)
        return None if results is None else results.features

    def fused_steps(
        self, data: Points, order: Tensor, batch_size: int, update: Update, rule: Rule, check: bool
    ) -> bool:
        if not (data.x.numel() and order.numel()):
            return False
        if check:  # the kernels would see only the clouds that `order` names
            try:
                values.integers("order", order, 0, len(data.x) - 1)
                values.inputs(data, update.weights)
            except ValueError:
                return False
        job = Job(data, update.weights, rule, None, update, pooled=True)
        sound, _ = attempt(lambda fault: self.run_steps(job, order, batch_size, fault), data.x, [], check)
        return sound

    def _fused(self, job: Job, check: bool) -> Results | None:
        if not job.points.x.numel():
            return None
        written = [] if job.update is None else job.update.tensors()
        sound, results = attempt(lambda fault: self.run(job, fault), job.points.x, written, check)
        return results if sound else None


def attempt(kernels: Callable[[Tensor], T], like: Tensor, written: Sequence[Tensor], check: bool) -> tuple[bool, T]:
    """Run `kernels(fault)` on the device of `like`. With `check`, a fault restores `written` and gives False."""
    with on_device_of(like):
        if not check:
            return True, kernels(unread_fault(like))
        flat = [tensor.detach().view(-1) for tensor in written]
        backup = torch.cat(flat) if flat else None
        fault = torch.zeros((), dtype=torch.int32, device=like.device)
        sound = False
        try:
            result = kernels(fault)
            sound = not fault.item()
        finally:  # also when memory runs out between two layers
            if backup is not None and not sound:
                for tensor, saved in zip(flat, backup.split([len(tensor) for tensor in flat]), strict=True):
                    tensor.copy_(saved)
        return sound, result
