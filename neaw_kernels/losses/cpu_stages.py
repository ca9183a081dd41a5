"""The stages on the CPU, in csrc/losses. `backend.Stages` says what each computes."""

from typing import Any

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.backends.cpu import instruction_sets
from neaw_kernels.losses.sameness import Groups
from neaw_kernels.native import address

_STRIP = 64  # narrower strips skip more of the lower triangle, but make less efficient products


class CpuStages:
    def __init__(self, instruction_set: str | None = None) -> None:
        self._module = native.load("_neaw_losses")
        self._instruction_set = instruction_set or instruction_sets()[0]

    def _run(self, stage: str, first: Tensor, *args: Any) -> None:
        """Call a kernel on `first [T, rows, columns]`."""
        kernels = self._module.kernels(self._instruction_set, first.dtype is torch.float64)
        plain = (address(arg) if isinstance(arg, Tensor) else arg for arg in args)
        getattr(kernels, stage)((address(first), *first.shape, native.threads()), *plain)

    def hinge_(self, scores: Tensor, ids: Tensor, pull: float, push_other: float, push_same: float) -> Tensor:
        parts = scores.new_empty(scores.shape[:2])
        self._run("hinge", scores, ids, pull, push_other, push_same, parts)
        return parts

    def softmax_(self, scores: Tensor, anchors: Tensor, ids: Tensor, pull: float) -> Tensor:
        parts = scores.new_empty(scores.shape[:2])
        self._run("softmax", scores, anchors, ids, pull, parts)
        return parts

    def center(self, z: Tensor, mean: Tensor, groups: Groups, pull: float) -> tuple[Tensor, Tensor, Tensor]:
        centered, grad, parts = torch.empty_like(z), torch.empty_like(z), z.new_empty(len(z), len(groups.ends))
        self._run("center", z, mean, groups.members, groups.ends, len(groups.ends), pull, centered, grad, parts)
        return centered, grad, parts

    def decorrelate_(self, products: Tensor, scale: float, spread: float, decorrelation: float, eps: float) -> Tensor:
        parts = products.new_empty(products.shape[:2])
        self._run("decorrelate", products, scale, spread, decorrelation, eps, parts)
        return parts

    def variance_terms_(
        self, grad: Tensor, centered: Tensor, scale: float, spread: float, decorrelation: float, eps: float
    ) -> Tensor:
        parts = grad.new_empty(len(grad), grad.shape[2])
        self._run("variance_terms", grad, centered, scale, spread, decorrelation, eps, parts)
        return parts

    def plus_transpose(self, square: Tensor) -> Tensor:
        self._run("plus_transpose", square)
        return square

    def symmetric_product(self, left: Tensor, right: Tensor) -> Tensor:
        size = left.shape[1]
        product = left.new_empty(len(left), size, size)
        strip = _STRIP if size * left.shape[2] >= 4 * _STRIP**2 else size
        for start in range(0, size, strip):
            rows = slice(start, start + strip)
            torch.bmm(left[:, rows], right[:, :, start:], out=product[:, rows, start:])
        self._run("mirror", product)
        return product
