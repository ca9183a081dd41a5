"""One block's work on the CPU: the kernels of csrc/conv read its patches where they lie in the images."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.backends.cpu import instruction_sets
from neaw_kernels.checks import values
from neaw_kernels.conv.geometry import Geometry
from neaw_kernels.conv.patches import Block, Patches
from neaw_kernels.native import address
from neaw_kernels.rules import RULES, Coefficient, Rule, activity_gate
from neaw_kernels.structures import WTAOutput, empty_output


class _Job(NamedTuple):
    """The members of `ConvJob` in csrc/conv/kernels.h, and the tensors that must outlive their addresses."""

    fields: tuple[int, ...]
    tensors: tuple[Tensor, ...]


class InPlace(Patches):
    """Gives what `Unfolded` does."""

    def __init__(
        self, x: Tensor, weight: Tensor, geometry: Geometry, check: bool, instruction_set: str | None = None
    ) -> None:
        super().__init__(x, weight, geometry)
        self._check, self._kernels = check, _kernels(instruction_set, self.dtype)
        if check:
            values.magnitudes("weight", self.neurons)

    def compete(self, block: Block) -> WTAOutput:
        job = self._job(block)
        out = empty_output(self.x.new_empty((block.shape[0], block.size, 0)), self.weight.shape[0], self.dtype)
        self._kernels.compete(job.fields, *map(address, out))
        return out

    def add_change(self, total: Tensor, block: Block, rule: str, a: float, b: float) -> None:
        job, terms, images = self._job(block), Rule(*RULES[rule]), block.shape[0]
        winner = self.x.new_empty((images, block.size), dtype=torch.int64)
        if terms.gated:
            counts, nearest = winner.new_empty((2, images, self.weight.shape[0])).unbind()
            self._kernels.compete(job.fields, *map(address, (winner, None, None, counts, nearest, None)))
            self._add_terms(total, job, rule, nearest, activity_gate(counts, a, b, self.dtype))
        else:
            value = torch.empty_like(winner, dtype=self.dtype) if Coefficient.VALUE in RULES[rule] else None
            self._kernels.compete(job.fields, *map(address, (winner, value, None, None, None, None)))
            self._add_terms(total, job, rule, winner, value)

    def add_gated_change(self, total: Tensor, block: Block, nearest: Tensor, gate: Tensor) -> None:
        self._add_terms(total, self._job(block), "neaw", nearest.contiguous(), gate.to(self.dtype).contiguous())

    def _add_terms(self, total: Tensor, job: _Job, rule: str, index: Tensor, factor: Tensor | None) -> None:
        self._kernels.add_change(job.fields, *RULES[rule], address(index), address(factor), address(total))

    def _cost(self) -> int:
        """The window, a centred copy or a list of what is not 0, and each neuron's nearest of every 192 patches."""
        return 2 * self._window_share() + 4 + self.weight.shape[0] // 96

    def _job(self, block: Block) -> _Job:
        window = self._window(block)
        if self._check:
            values.magnitudes("x", window)
        images, *size, channels = window.shape
        starts = _grid(tuple(size), tuple(block.shape[1:]), tuple(self.geometry.stride))
        run = self._kernel[-1] if self.geometry.dilation[-1] == 1 else 1
        offsets = _grid(tuple(size), (*self._kernel[:-1], self._kernel[-1] // run), tuple(self.geometry.dilation))
        pixels = (address(window), images, window.shape[1:-1].numel(), channels)
        patches = (address(starts), starts.numel(), address(offsets), offsets.numel(), run)
        neurons = (address(self.neurons), self.weight.shape[0])
        return _Job((*pixels, *patches, *neurons, native.threads()), (window, starts, offsets))


@cache
def _kernels(instruction_set: str | None, dtype: torch.dtype) -> Any:
    return native.load("_neaw_conv").kernels(instruction_set or instruction_sets()[0], dtype is torch.float64)


@lru_cache(maxsize=32)
def _grid(size: Sequence[int], points: Sequence[int], steps: Sequence[int]) -> Tensor:
    """The numbers of the pixels on a grid over an image of `size`, row by row."""
    numbers = torch.zeros(1, dtype=torch.int64, device="cpu")
    for length, count, step in zip(size, points, steps, strict=True):
        numbers = (numbers[:, None] * length + torch.arange(count, device="cpu") * step).flatten()
    return numbers
