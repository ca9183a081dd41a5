"""The public functions: thin wrappers of the ops, specified in docs/local-losses.md.

`z` is `[B, C]`, or `[T, B, C]` for `T` positions whose losses are averaged. Either `groups [B]` (equal ids mark the
same thing) or `positives [M, 2]` (pairs of sample numbers) says which samples belong together. With `rows`, `[B]` or
`[T, B]`, `z` is a small table `[U, C]` of distinct activations, and the samples are `z[rows]`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from neaw_kernels.losses import ops  # noqa: F401  (registers the ops)


class LocalLoss(NamedTuple):
    loss: Tensor
    """A scalar; its `backward` hands out the two gradients below."""
    grad_z: Tensor
    grad_parameter: Tensor | None
    """The gradient at CLAPP's predictor or SimCLR's head."""


def clapp_loss(
    z: Tensor,
    predictor: Tensor,
    *,
    groups: Tensor | None = None,
    positives: Tensor | None = None,
    negatives: Tensor | None = None,
    random_negatives: bool = False,
    symmetric: bool = False,
    rows: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> LocalLoss:
    """The mean of `relu(1 - u)` over positive pairs plus that of `relu(1 + u)` over negative ones, `u = z_i W z_j`.

    `predictor` is `W`: `[C, C]`, or `[T, C, C]`. With `groups`, negatives join different groups, or with
    `random_negatives` any two samples. `symmetric` promises `W = W^T`, which saves a third of the work, and makes
    its gradient symmetric to the last bit, so that a predictor which starts at zero stays symmetric.
    """
    return LocalLoss(
        *torch.ops.neaw.clapp_loss.default(
            z, predictor, groups, positives, negatives, random_negatives, symmetric, rows, backend, check_finite
        )
    )


def simclr_loss(
    z: Tensor,
    head: Tensor | None = None,
    *,
    groups: Tensor | None = None,
    positives: Tensor | None = None,
    temperature: float = 1.0,
    rows: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> LocalLoss:
    """The mean over positive pairs of `logsumexp(s_ik, k != i) - s_ij`, `s` being the cosine over `temperature`.

    The cosines are those of `z @ head`, for a `head` of `[C, H]` or `[T, C, H]`, or else of `z`.
    """
    loss, grad_z, grad_head = torch.ops.neaw.simclr_loss.default(
        z, head, groups, positives, temperature, rows, backend, check_finite
    )
    return LocalLoss(loss, grad_z, None if head is None else grad_head)


def lpl_loss(
    z: Tensor,
    *,
    groups: Tensor | None = None,
    positives: Tensor | None = None,
    variance: float = 1.0,
    decorrelation: float = 1.0,
    eps: float = 1e-4,
    rows: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> LocalLoss:
    """`mean (z_i - z_j)^2 - variance * mean log(cov_ff + eps) + decorrelation * mean cov_fg^2`.

    The means run over positive pairs and channels, over channels, and over pairs of channels `f != g`.
    """
    loss, grad_z = torch.ops.neaw.lpl_loss.default(
        z, groups, positives, variance, decorrelation, eps, rows, backend, check_finite
    )
    return LocalLoss(loss, grad_z, None)
