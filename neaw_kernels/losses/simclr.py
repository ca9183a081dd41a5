"""SimCLR's softmax loss on `s = h h^T / temperature`, `h` being the unit rows of `p = z H`.

With `G = dloss/ds`: `g = (G + G^T) h / temperature`, and `dp = (g - h (g . h)) / |p|`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from neaw_kernels.losses.backend import Stages
from neaw_kernels.losses.sameness import PairCounts, count_groups, share

MIN_NORM = 1e-12
"""A shorter vector has no direction: it counts as 0, and gets no gradient."""

Contrast = Callable[[Tensor], Tensor]
"""Turns the scores into the loss's gradient in place, and returns the loss."""


def _through_cosine(
    stages: Stages, z: Tensor, head: Tensor | None, temperature: float, contrast: Contrast
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, and its gradients at `z` and at the head."""
    projected = z if head is None else torch.bmm(z, head)
    norm = torch.linalg.vector_norm(projected, dim=2, keepdim=True)
    inverse_norm = torch.threshold_(norm, MIN_NORM, torch.inf).reciprocal_()
    unit = projected * inverse_norm
    scaled = unit if temperature == 1 else unit / temperature
    slopes = torch.bmm(scaled, unit.mT)
    loss = contrast(slopes)
    grad = torch.bmm(stages.plus_transpose(slopes), scaled)
    grad.addcmul_(unit, (grad * unit).sum(2, keepdim=True), value=-1).mul_(inverse_norm)
    if head is None:
        return loss, grad, z.new_empty(0)
    return loss, torch.bmm(grad, head.mT), torch.bmm(z.mT, grad)


def on_groups(
    stages: Stages, z: Tensor, head: Tensor | None, groups: Tensor, temperature: float
) -> tuple[Tensor, Tensor, Tensor]:
    ids, partners, _, _, same_pairs, _ = count_groups(groups)
    pull = share(same_pairs) / len(z)
    anchors = partners.to(z.dtype).mul_(pull)
    return _through_cosine(
        stages, z, head, temperature, lambda scores: stages.softmax_(scores, anchors, ids, pull).sum()
    )


def on_pairs(
    stages: Stages, z: Tensor, head: Tensor | None, positives: Tensor, temperature: float
) -> tuple[Tensor, Tensor, Tensor]:
    positions, samples, _ = z.shape
    pull = share(len(positives)) / positions
    first, second = positives.unbind(1)
    anchors = torch.bincount(first, minlength=samples).to(z.dtype).mul_(pull)
    cells = second.add(first, alpha=samples)

    def contrast(scores: Tensor) -> Tensor:
        by_cell = scores.view(positions, -1)
        paired = by_cell.index_select(1, cells)
        loss = stages.softmax_(scores, anchors, torch.zeros_like(anchors, dtype=torch.int64), 0.0).sum()
        by_cell.index_add_(1, cells, torch.full_like(paired, -pull))  # equal terms, so their order cannot matter
        return loss - pull * paired.sum()

    return _through_cosine(stages, z, head, temperature, contrast)


def on_table(
    stages: Stages, table: Tensor, head: Tensor | None, counts: PairCounts, temperature: float
) -> tuple[Tensor, Tensor, Tensor]:
    positions, size = counts.samples.shape
    pull = counts.positive.div_(positions)
    anchors = pull.sum(2, keepdim=True)
    # A sample competes with every other sample: all of each row, less itself.
    rivals = (counts.samples[:, None, :] - torch.eye(size, dtype=table.dtype, device=table.device)).relu_().log_()

    def contrast(scores: Tensor) -> Tensor:
        logits = rivals.add_(scores)
        peak = logits.amax(2, keepdim=True)
        odds = logits.sub_(peak).exp_()
        total = odds.sum(2, keepdim=True)
        loss = anchors.view(-1).dot(total.log().add_(peak).view(-1)) - pull.view(-1).dot(scores.view(-1))
        torch.mul(odds, anchors / total, out=scores).sub_(pull)
        return loss

    loss, grad_z, grad_head = _through_cosine(stages, table.expand(positions, -1, -1), head, temperature, contrast)
    return loss, grad_z.sum(0), grad_head
