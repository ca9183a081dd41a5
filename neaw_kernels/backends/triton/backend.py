"""The Triton backend: every op of the contract, a layer at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from neaw_kernels.backends.device import DeviceBackend, Job, Results, attempt, on_device_of, unread_fault
from neaw_kernels.backends.triton import layer
from neaw_kernels.backends.triton.change import add_change
from neaw_kernels.backends.triton.launch import launch
from neaw_kernels.backends.triton.layer import Destination, Outputs
from neaw_kernels.backends.triton.tiles import cdiv
from neaw_kernels.native import address
from neaw_kernels.rules import Rule
from neaw_kernels.structures import Points, Update, WTAOutput


def _aligned(tensor: Tensor) -> Tensor:
    """For a slice that starts between two 16-byte loads, Triton would compile again, and sum in another order."""
    return tensor.clone() if address(tensor) % 16 else tensor


def _moved(numbers: Tensor, like: Tensor) -> Tensor:
    """One or a few numbers on the device of `like`. Unlike a copy from the host, a fill waits for nothing."""
    if numbers.device == like.device:
        return numbers
    if numbers.ndim:
        return torch.stack([_moved(number, like) for number in numbers])
    return torch.full((), numbers.item(), dtype=numbers.dtype, device=like.device)


def _with_device_rate(update: Update) -> Update:
    return update._replace(lr=_moved(update.lr, update.weights[0]))


def _destination(update: Update, depth: int, clouds: Tensor) -> Destination:
    residual = None if update.residuals is None else update.residuals[depth]
    return Destination(update.weights[depth], residual, update.lr[depth] if update.lr.ndim else update.lr, clouds)


def _outputs(job: Job, neurons: int, last: bool) -> Outputs:
    """Room for what the job and its rule need of one layer."""
    x, full = job.points.x, last and job.returns_outputs
    by_point, by_neuron = x.shape[:2], (len(x), neurons)
    gated = job.rule is not None and job.rule.gated
    return Outputs(
        x.new_empty(by_point, dtype=torch.int64),
        x.new_empty(by_point),
        x.new_empty(by_point) if full else None,
        x.new_empty(by_neuron, dtype=torch.int64) if full or gated or job.returns_changes else None,
        x.new_empty(by_neuron, dtype=torch.int64) if full or gated else None,
        x.new_empty(by_neuron) if full else None,
        x.new_empty(by_neuron) if last and job.pooled else None,
    )


class TritonBackend(DeviceBackend):
    def run(self, job: Job, fault: Tensor) -> Results:
        points, changes, counts = job.points._replace(x=_aligned(job.points.x)), [], []
        if job.update is not None:
            update, clouds = _with_device_rate(job.update), points.non_empty()
        for depth, weight in enumerate(map(_aligned, job.weights)):
            out = _outputs(job, weight.shape[-2], depth == len(job.weights) - 1)
            layer.assign(points, weight, out, fault)
            # Later layers read only this one's outputs, so its weight can change at once.
            if job.rule is not None:
                if job.update is None:
                    assert out.counts is not None
                    changes.append(torch.empty_like(weight))
                    counts.append(out.counts)
                to = Destination(changes[-1]) if job.update is None else _destination(update, depth, clouds)
                layer.change(points, weight, out, job.rule, job.gate, to, fault)
            points = Points(out.value, out.winner, points.lengths)
        return Results(WTAOutput._make(out[:6]) if job.returns_outputs else None, out.features, changes, counts)

    def run_steps(self, job: Job, order: Tensor, batch_size: int, fault: Tensor) -> None:
        assert job.update is not None
        data, job = job.points, job._replace(update=_with_device_rate(job.update))
        for clouds in order.clamp(0, len(data.x) - 1).split(batch_size):
            self.run(job._replace(points=data.select(clouds)), fault)

    def delta(self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None) -> Tensor:
        if not points.x.numel():
            return torch.zeros_like(weight)
        points, to = points._replace(x=_aligned(points.x)), Destination(torch.empty_like(weight))
        with on_device_of(weight):
            layer.change(points, _aligned(weight), Outputs(*out), rule, gate, to, unread_fault(weight))
        return to.target

    def fused_apply(self, update: Update, changes: Sequence[Tensor], clouds: Tensor, check: bool) -> bool:
        def add(fault: Tensor) -> None:
            moved, count, block = _with_device_rate(update), _moved(clouds, fault), 1024
            for depth, change in enumerate(changes):
                entries = change.numel()
                launch(
                    add_change, cdiv(entries, block), change, *_destination(moved, depth, count), fault, entries, block
                )

        return attempt(add, changes[0], update.tensors(), check)[0]
