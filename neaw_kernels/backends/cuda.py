"""The CUDA C++ backend: small layers, where launches cost more than arithmetic. Its kernels are in csrc/cuda."""

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.backends.device import DeviceBackend, Job, Results, on_device_of, unread_fault
from neaw_kernels.native import address
from neaw_kernels.rules import Rule
from neaw_kernels.structures import Points, WTAOutput, empty_output


class NotCoveredError(ValueError):
    """The CUDA kernels were asked for something that only Triton does."""


class CudaBackend(DeviceBackend):
    def __init__(self) -> None:
        self.module = native.load("_neaw_cuda")
        self.device_type: str = self.module.device_type

    def run(self, job: Job, fault: Tensor) -> Results:
        x, neurons = job.points.x, [weight.shape[-2] for weight in job.weights]
        results = Results(
            empty_output(x, neurons[-1], x.dtype) if job.returns_outputs else None,
            x.new_empty((len(x), neurons[-1])) if job.pooled else None,
            [torch.empty_like(weight) for weight in job.weights] if job.returns_changes else [],
            [x.new_empty((len(x), K), dtype=torch.int64) for K in neurons] if job.returns_changes else [],
        )
        self._enqueue(job, results, fault, (0, 0, len(x)))
        return results

    def run_steps(self, job: Job, order: Tensor, batch_size: int, fault: Tensor) -> None:
        self._enqueue(
            job, Results(None, None, [], []), fault, (address(order), len(order), min(batch_size, len(order)))
        )

    def delta(self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None) -> Tensor:
        job, results = Job(points, [weight], rule, gate), Results(out, None, [torch.empty_like(weight)], [])
        with on_device_of(weight):
            self._enqueue(job, results, unread_fault(weight), (0, 0, len(points.x)), assigned=True)
        return results.changes[0]

    def _require_covered(self, job: Job) -> None:
        x, inputs = job.points.x, job.weights[0].shape[-1]
        if x.dtype is not torch.float32:
            asked = f"computes in float32, not {x.dtype}"
        elif job.points.index is None and inputs > self.module.max_dense:
            asked = f"takes dense input up to D = {self.module.max_dense}, not D = {inputs}"
        elif len(job.weights) > self.module.max_layers:
            asked = f"takes up to {self.module.max_layers} layers, not {len(job.weights)}"
        else:
            return
        raise NotCoveredError(f"backend 'cuda' {asked}; backend 'triton' covers every op")

    def _enqueue(
        self, job: Job, results: Results, fault: Tensor, batch: tuple[int, int, int], assigned: bool = False
    ) -> None:
        """The tuples are those that csrc/cuda/bindings.cpp reads."""
        self._require_covered(job)
        (x, index, lengths, _), update, depth = job.points, job.update, len(job.weights)
        # torch reuses freed memory only for later work on this stream, so these need not outlast the call.
        held: list[Tensor] = []

        def allocate(size: int) -> int:
            held.append(x.new_empty(size, dtype=torch.uint8))
            return address(held[-1])

        rates = [(0.0, 0)] * depth
        if update is not None and update.lr.is_cpu:
            numbers = update.lr.tolist() if update.lr.ndim else [update.lr.item()] * depth
            rates = [(number, 0) for number in numbers]
        elif update is not None:
            held.append(update.lr.double())
            rates = [(0.0, address(rate)) for rate in held[-1].expand(depth)]
        layers = []
        for layer, weight in enumerate(job.weights):
            residual = address(update.residuals[layer]) if update is not None and update.residuals else 0
            change = address(results.changes[layer]) if results.changes else 0
            outputs = [0, 0, 0, address(results.counts[layer]) if results.counts else 0, 0, 0]
            if results.out is not None and layer == depth - 1:
                outputs = [address(tensor) for tensor in results.out]
            layers.append((*weight.shape[-2:], address(weight), residual, *rates[layer], change, *outputs))
        stream = torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0
        self.module.run(
            (address(x), address(index), address(lengths), *x.shape[:2], job.weights[0].ndim == 3, assigned),
            batch,
            job.rule,
            layers,
            (address(job.gate), address(results.features), address(fault), x.get_device(), stream),
            allocate,
        )
