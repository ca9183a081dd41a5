"""The three losses as their definitions, for autograd to differentiate. `z` is `[T, B, C]`."""

import torch
from torch import Tensor

from neaw_kernels.losses.simclr import MIN_NORM


def pairs_of(groups: Tensor, random_negatives: bool = False) -> tuple[Tensor, Tensor]:
    """Every positive and every negative pair that group ids stand for."""
    same = groups[:, None] == groups[None, :]
    distinct = ~torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    return (same & distinct).nonzero(), (distinct if random_negatives else ~same).nonzero()


def _mean_over(pairs: Tensor, terms: Tensor) -> Tensor:
    """The mean of `terms [T, B, B]` over positions and pairs."""
    chosen = terms.flatten(1).index_select(1, pairs[:, 0] * terms.shape[1] + pairs[:, 1])
    return chosen.sum() / max(chosen.numel(), 1)


def clapp(z: Tensor, predictor: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    scores = z @ predictor @ z.mT
    return _mean_over(positives, torch.relu(1 - scores)) + _mean_over(negatives, torch.relu(1 + scores))


def simclr(z: Tensor, head: Tensor | None, positives: Tensor, temperature: float) -> Tensor:
    projected = z if head is None else z @ head
    norm = projected.norm(dim=2, keepdim=True)
    unit = projected / torch.where(norm > MIN_NORM, norm, torch.inf)
    scores = unit @ unit.mT / temperature
    itself = torch.eye(z.shape[1], dtype=torch.bool, device=z.device)
    return _mean_over(positives, scores.masked_fill(itself, -torch.inf).logsumexp(2, keepdim=True) - scores)


def lpl(z: Tensor, positives: Tensor, variance: float, decorrelation: float, eps: float) -> Tensor:
    positions, samples, channels = z.shape
    gaps = z.index_select(1, positives[:, 0]) - z.index_select(1, positives[:, 1])
    centered = z - z.mean(1, keepdim=True)
    covariance = centered.mT @ centered / (samples - 1)
    variances = covariance.diagonal(dim1=1, dim2=2)
    between = covariance - torch.diag_embed(variances)
    return (
        gaps.square().sum() / max(gaps.numel(), 1)
        - variance * torch.log(variances + eps).mean()
        + decorrelation * between.square().sum() / max(positions * channels * (channels - 1), 1)
    )
