"""LPL: pull positive pairs together, keep each channel's variance up, and decorrelate the channels.

The last two depend on the centred activations `a` alone, and their gradient is `a M` with `M` made from `a^T a`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from neaw_kernels.losses.backend import Stages
from neaw_kernels.losses.sameness import PairCounts, count_groups, share, sum_by_sample


class Penalties(NamedTuple):
    """The regularisers' coefficients for one term of their sums."""

    scale: float
    spread: float
    decorrelation: float
    eps: float

    @classmethod
    def of(
        cls, positions: int, samples: int, channels: int, variance: float, decorrelation: float, eps: float
    ) -> "Penalties":
        per_pair = decorrelation * share(channels * (channels - 1)) / positions
        return cls(1 / (samples - 1), variance / (channels * positions), per_pair, eps)


def _regularize_(stages: Stages, centered: Tensor, grad: Tensor, penalties: Penalties) -> Tensor:
    """Add the regularisers' gradient to `grad`, and return their loss."""
    _, rows, channels = centered.shape
    if rows >= channels:
        mixing = stages.symmetric_product(centered.mT, centered)
        loss = stages.decorrelate_(mixing, *penalties).sum()
        grad.baddbmm_(centered, mixing)
        return loss

    # With fewer rows go through a a^T: it has the norm of a^T a, and a (a^T a) = (a a^T) a.
    gram = stages.symmetric_product(centered, centered.mT)
    weight = penalties.decorrelation * penalties.scale**2
    grad.baddbmm_(gram, centered, alpha=4 * weight)
    norm = torch.linalg.vector_norm(gram, dim=2).square_().sum()
    return stages.variance_terms_(grad, centered, *penalties).sum().add_(norm, alpha=weight)


def on_groups(stages: Stages, z: Tensor, groups: Tensor, penalties: Penalties) -> tuple[Tensor, Tensor]:
    counted = count_groups(groups)
    pull = share(counted.same_pairs) / (z.shape[0] * z.shape[2])
    centered, grad, parts = stages.center(z, z.mean(1), counted, pull)
    return parts.sum() + _regularize_(stages, centered, grad, penalties), grad


def on_pairs(stages: Stages, z: Tensor, positives: Tensor, penalties: Penalties) -> tuple[Tensor, Tensor]:
    pull = share(len(positives)) / (z.shape[0] * z.shape[2])
    first, second = positives.T.contiguous()
    gaps = z.index_select(1, first).sub_(z.index_select(1, second))
    loss = pull * gaps.square().sum()
    grad = sum_by_sample(gaps.mul_(2 * pull), first, z.shape[1]).sub_(sum_by_sample(gaps, second, z.shape[1]))
    return loss + _regularize_(stages, z - z.mean(1, keepdim=True), grad, penalties), grad


def on_table(stages: Stages, table: Tensor, counts: PairCounts, penalties: Penalties) -> tuple[Tensor, Tensor]:
    samples = counts.samples
    means = (samples / samples.sum(1, keepdim=True)) @ table
    # Scaled by the root of its count, a row stands for all its samples in a^T a.
    root = samples.sqrt()[:, :, None]
    centered = (table - means[:, None]).mul_(root)
    grad = torch.zeros_like(centered)
    loss = _regularize_(stages, centered, grad, penalties)

    # The pull is the quadratic form of the pair graph's Laplacian, which ignores a shift of all rows.
    links = counts.positive.sum(0)
    links = (links + links.T).div_(len(samples) * table.shape[1])
    shifted = table - means[0]
    half_grad = torch.diag(links.sum(1)).sub_(links) @ shifted
    return loss + (shifted * half_grad).sum(), grad.mul_(root).sum(0).add_(half_grad, alpha=2)
