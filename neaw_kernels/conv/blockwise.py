"""The WTA ops on each block of patches in turn, and their results joined into those of the whole batch."""

import torch
from torch import Tensor

from neaw_kernels import functional as nk
from neaw_kernels.conv.patches import Patches, empty_outputs
from neaw_kernels.rules import RULES, Rule, activity_gate
from neaw_kernels.structures import WTAOutput, widest_float


def outputs(patches: Patches, by_patch: bool, check: bool) -> WTAOutput:
    """Those of `wta`. Without `by_patch`, the three that are `[B, N]` stay empty."""
    whole = empty_outputs(patches.x, patches.weight, patches.geometry, by_patch)
    for block in patches.blocks():
        out = nk.wta(patches.clouds(block), patches.neurons, check_finite=check)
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


def change(patches: Patches, rule: str, a: float, b: float, check: bool) -> Tensor:
    """The change `[K, D]`, summed over the images."""
    if Rule(*RULES[rule]).gated and not patches.whole_images:  # the gate needs all of an image's counts
        out = outputs(patches, False, check)
        return gated_change(patches, out.nearest, activity_gate(out.counts, a, b, patches.dtype))
    total = _zeros(patches)
    for block in patches.blocks():
        (part,), _, _ = nk.stack_delta(patches.clouds(block), [patches.neurons], rule, a, b, check_finite=check)
        total.add_(part, alpha=block.size / patches.count)
    return total


def gated_change(patches: Patches, nearest: Tensor, gate: Tensor) -> Tensor:
    """NeAW's change under `gate [B, K]`, where `outputs` has found each neuron's `nearest` patch."""
    total = _zeros(patches)
    for block in patches.blocks():
        clouds, local = patches.clouds(block), nearest[block.images] - block.first
        here = (local >= 0) & (local < block.size)
        # Of the outputs, a gated rule reads only `nearest`.
        by_patch, by_neuron = local.new_zeros(clouds.shape[:2]), torch.zeros_like(local)
        values = by_patch.to(patches.dtype)
        out = WTAOutput(by_patch, values, values, by_neuron, local * here, by_neuron.to(patches.dtype))
        lengths = local.new_full((len(clouds),), block.size)
        part, _ = nk.wta_delta(
            clouds, patches.neurons, out, gate=gate[block.images] * here, lengths=lengths, check_finite=False
        )
        total.add_(part, alpha=block.size / patches.count)
    return total


def _zeros(patches: Patches) -> Tensor:
    return torch.zeros_like(patches.neurons, dtype=widest_float(patches.neurons.device))
