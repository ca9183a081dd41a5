"""One block's work on any device: its patches are copied out as clouds, and go through the WTA ops."""

import torch
from torch import Tensor

from neaw_kernels import functional as nk
from neaw_kernels.conv.geometry import Geometry
from neaw_kernels.conv.patches import Block, Patches
from neaw_kernels.structures import WTAOutput


class Unfolded(Patches):
    """The changes are sums over a block's terms, not yet divided by the number of patches."""

    def __init__(self, x: Tensor, weight: Tensor, geometry: Geometry, check: bool) -> None:
        super().__init__(x, weight, geometry)
        self._check = check

    def compete(self, block: Block) -> WTAOutput:
        return nk.wta(self.clouds(block), self.neurons, check_finite=self._check)

    def add_change(self, total: Tensor, block: Block, rule: str, a: float, b: float) -> None:
        (part,), _, _ = nk.stack_delta(self.clouds(block), [self.neurons], rule, a, b, check_finite=self._check)
        total.add_(part, alpha=block.size)

    def add_gated_change(self, total: Tensor, block: Block, nearest: Tensor, gate: Tensor) -> None:
        # Of the outputs, a gated rule reads only `nearest`.
        by_patch, by_neuron = nearest.new_zeros(len(nearest), block.size), torch.zeros_like(nearest)
        values = by_patch.to(self.dtype)
        out = WTAOutput(by_patch, values, values, by_neuron, nearest, by_neuron.to(self.dtype))
        lengths = nearest.new_full((len(nearest),), block.size)
        part, _ = nk.wta_delta(self.clouds(block), self.neurons, out, gate=gate, lengths=lengths, check_finite=False)
        total.add_(part, alpha=block.size)
