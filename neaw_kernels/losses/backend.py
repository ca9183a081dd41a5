"""What a backend supplies: the element-wise stages between the matrix products, each in one pass.

Tensors are contiguous. Each stage returns partial sums of its part of the loss, for the caller to add up.
"""

import importlib
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from neaw_kernels import backends
from neaw_kernels.backends.cpu import CpuBackend
from neaw_kernels.losses.cpu_stages import CpuStages
from neaw_kernels.losses.sameness import Groups


class Stages(Protocol):
    def hinge_(self, scores: Tensor, ids: Tensor, pull: float, push_other: float, push_same: float) -> Tensor:
        """Turn `scores [T, B, B]` into the gradient of the hinge losses of all pairs `i != j`.

        A pair within a group costs `pull * relu(1 - u) + push_same * relu(1 + u)`; others, `push_other * relu(1 + u)`.
        """

    def softmax_(self, scores: Tensor, anchors: Tensor, ids: Tensor, pull: float) -> Tensor:
        """Turn `scores [T, B, B]` into the gradient of, summed over `i`,

        `anchors[i] * logsumexp(scores[i, j], j != i) - pull * sum(scores[i, j], j != i in the group of i)`.
        """

    def center(self, z: Tensor, mean: Tensor, groups: Groups, pull: float) -> tuple[Tensor, Tensor, Tensor]:
        """`z - mean`; then the gradient and parts of `pull * |z[i] - z[j]|^2` over ordered pairs within a group."""

    def decorrelate_(self, products: Tensor, scale: float, spread: float, decorrelation: float, eps: float) -> Tensor:
        """Turn `products = a^T a`, `[T, C, C]`, into the `M` for which `a M` is the gradient at `a` of

        `-spread * sum(log(cov[f, f] + eps)) + decorrelation * sum(cov[f, g]^2, f != g)`, with `cov = scale * products`.
        """

    def variance_terms_(
        self, grad: Tensor, centered: Tensor, scale: float, spread: float, decorrelation: float, eps: float
    ) -> Tensor:
        """Add to `grad` the gradient at `centered` of `sum(-spread * log(var + eps) - decorrelation * var^2)`.

        `var` is `scale` times a channel's sum of squares. The second term takes the diagonal out of `|cov|^2`.
        """

    def plus_transpose(self, square: Tensor) -> Tensor:
        """`square + square.mT`, which may overwrite `square`."""

    def symmetric_product(self, left: Tensor, right: Tensor) -> Tensor:
        """`left @ right` for a product that is symmetric; the result is so to the last bit. Any strides."""


@cache
def choose(name: str, device: torch.device) -> Stages:
    """The stages of the backend that the WTA ops would take."""
    if name in ("reference", "cuda"):
        raise ValueError(f"the losses have no backend {name!r}; neaw_kernels.losses.reference runs on any device")
    if isinstance(backends.choose(name, device), CpuBackend):
        return CpuStages(name.partition(":")[2])
    backends.choose("triton", device)  # for its checks, where "auto" stands for the CUDA kernels
    return importlib.import_module("neaw_kernels.losses.triton_stages")
