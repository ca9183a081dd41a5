"""CLAPP's hinge loss on `u[i, j] = z[i] W z[j]`. With `G = dloss/du`: `dz = G^T z W + G z W^T` and `dW = z^T G z`."""

import torch
from torch import Tensor

from neaw_kernels.losses.backend import Stages
from neaw_kernels.losses.sameness import PairCounts, count_groups, share, sum_by_sample


def _hinge(scores: Tensor, pull: Tensor, push: Tensor) -> tuple[Tensor, Tensor]:
    short, over = (1 - scores).relu_(), (1 + scores).relu_()
    loss = (pull * short).addcmul_(push, over).sum()
    return loss, (push * over.sign_()).addcmul_(pull, short.sign_(), value=-1)


def on_groups(
    stages: Stages, z: Tensor, predictor: Tensor, groups: Tensor, random_negatives: bool, symmetric: bool
) -> tuple[Tensor, Tensor, Tensor]:
    ids, *_, same_pairs, other_pairs = count_groups(groups)
    pull = share(same_pairs) / len(z)
    push = share(other_pairs + same_pairs * random_negatives) / len(z)
    product = stages.symmetric_product if symmetric else torch.bmm

    predicted = torch.bmm(z, predictor)
    slopes = product(predicted, z.mT)
    loss = stages.hinge_(slopes, ids, pull, push, push * random_negatives).sum()
    context = torch.bmm(slopes, z)
    if not symmetric:
        grad_z = torch.bmm(slopes.mT, predicted).baddbmm_(context, predictor.mT)
    # A symmetric W gives a symmetric G, so dz = 2 G z W, by whichever product is smaller.
    elif z.shape[1] < z.shape[2]:
        grad_z = torch.empty_like(z).baddbmm_(slopes, predicted, beta=0, alpha=2)
    else:
        grad_z = predicted.baddbmm_(context, predictor, beta=0, alpha=2)
    return loss, grad_z, product(z.mT, context)


def on_pairs(z: Tensor, predictor: Tensor, positives: Tensor, negatives: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    first, second = torch.cat([positives, negatives]).T.contiguous()
    pull, push = z.new_zeros(2, len(first))
    pull[: len(positives)] = share(len(positives)) / len(z)
    push[len(positives) :] = share(len(negatives)) / len(z)

    predicted = torch.bmm(z, predictor).index_select(1, first)
    targets = z.index_select(1, second)
    loss, slopes = _hinge(torch.linalg.vecdot(predicted, targets), pull, push)
    context = sum_by_sample(targets.mul_(slopes[:, :, None]), first, z.shape[1])
    grad_z = sum_by_sample(predicted.mul_(slopes[:, :, None]), second, z.shape[1])
    return loss, grad_z.baddbmm_(context, predictor.mT), torch.bmm(z.mT, context)


def on_table(
    stages: Stages, table: Tensor, predictor: Tensor, counts: PairCounts, symmetric: bool
) -> tuple[Tensor, Tensor, Tensor]:
    assert counts.negative is not None
    positions = len(predictor)
    z = table.expand(positions, -1, -1)
    product = stages.symmetric_product if symmetric else torch.bmm

    predicted = torch.bmm(z, predictor)
    loss, slopes = _hinge(product(predicted, z.mT), counts.positive / positions, counts.negative / positions)
    context = slopes @ table
    grad_table = slopes.flatten(0, 1).T @ predicted.flatten(0, 1)
    grad_table = grad_table.mul_(2) if symmetric else grad_table.addbmm_(context, predictor.mT)
    return loss, grad_table, product(z.mT, context)
