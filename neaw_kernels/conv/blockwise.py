"""Each block of patches in turn, and the results joined into those of the whole batch."""

import torch
from torch import Tensor

from neaw_kernels.conv.geometry import Geometry
from neaw_kernels.conv.in_place import InPlace
from neaw_kernels.conv.patches import empty_outputs
from neaw_kernels.conv.unfolded import Unfolded
from neaw_kernels.rules import RULES, Rule, activity_gate
from neaw_kernels.structures import WTAOutput, widest_float

Kernels = InPlace | Unfolded


def kernels_for(x: Tensor, weight: Tensor, geometry: Geometry, check: bool) -> Kernels:
    return (InPlace if x.is_cpu else Unfolded)(x, weight, geometry, check)


def outputs(patches: Kernels, by_patch: bool) -> WTAOutput:
    """Those of `wta`. Without `by_patch`, the three that are `[B, N]` stay empty."""
    whole = empty_outputs(patches.x, patches.weight, patches.geometry, by_patch)
    for block in patches.blocks():
        out = patches.compete(block)
        if by_patch:
            for target, part in zip(whole[:3], out[:3], strict=True):
                target[block.run] = part
        counts, nearest, distance = out[3:]
        if block.first:
            earlier = whole.nearest_dist[block.images]
            nearer = distance < earlier  # a tie stays with the lower patch
            counts = counts + whole.counts[block.images]
            nearest = torch.where(nearer, nearest + block.first, whole.nearest[block.images])
            distance = torch.where(nearer, distance, earlier)
        for target, part in zip(whole[3:], (counts, nearest, distance), strict=True):
            target[block.images] = part
    return whole


def change(patches: Kernels, rule: str, a: float, b: float) -> Tensor:
    """The change of the weight, summed over the images."""
    if Rule(*RULES[rule]).gated and not patches.whole_images:  # the gate needs all of an image's counts
        out = outputs(patches, False)
        return gated_change(patches, out.nearest, activity_gate(out.counts, a, b, patches.dtype))
    total = _zeros(patches)
    for block in patches.blocks():
        patches.add_change(total, block, rule, a, b)
    return patches.as_weight(total.div_(patches.count))


def gated_change(patches: Kernels, nearest: Tensor, gate: Tensor) -> Tensor:
    """NeAW's change under `gate [B, K]`, where `outputs` has found each neuron's `nearest` patch."""
    total = _zeros(patches)
    for block in patches.blocks():
        local = nearest[block.images] - block.first
        here = (local >= 0) & (local < block.size)
        patches.add_gated_change(total, block, local * here, gate[block.images] * here)
    return patches.as_weight(total.div_(patches.count))


def _zeros(patches: Kernels) -> Tensor:
    return torch.zeros_like(patches.neurons, dtype=widest_float(patches.neurons.device))
