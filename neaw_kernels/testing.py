"""Checks of a backend's results against float64, by the tolerances of docs/ops.md. They hold all the distances."""

from typing import Any

import torch
from torch import Tensor
from torch.testing import assert_close

from neaw_kernels.backends.reference import densify
from neaw_kernels.functional import wta_delta
from neaw_kernels.structures import OneHot, Points, WTAOutput


def _require(holds: Tensor, fault: str) -> None:
    if not holds.all():
        raise AssertionError(f"{fault} at {(~holds).nonzero()[0].tolist()}, and {int((~holds).sum()) - 1} more")


def _rounding(tensor: Tensor) -> float:
    return 1e-12 if tensor.dtype is torch.float64 else 1e-5


@torch.no_grad()
def assert_outputs(x: Tensor | OneHot, weight: Tensor, out: WTAOutput, lengths: Tensor | None = None) -> None:
    """`out` is right for batched `x`: its indices to rounding, and all else given those indices."""
    points = Points(x.value, x.index, lengths) if isinstance(x, OneHot) else Points(x, None, lengths)
    dense, w = densify(points, weight)
    w, real = w.expand(len(dense), -1, -1), points.real()
    filled = real.any(1, keepdim=True).expand(-1, w.shape[1])
    _require(real | ((out.winner == -1) & (out.value == 0) & (out.winner_dist == 0)), "padding has outputs")
    _require(filled | ((out.nearest == -1) & (out.nearest_dist == torch.inf)), "an empty cloud has a nearest point")
    _require(~real | ((out.winner >= 0) & (out.winner < w.shape[1])), "winner is out of range")
    _require(~filled | ((out.nearest >= 0) & (out.nearest < real.sum(1, keepdim=True))), "nearest is out of range")
    _require(out.counts == (out.winner[..., None] == torch.arange(w.shape[1], device=w.device)).sum(1), "counts is off")
    if not real.any():
        return

    square = torch.cdist(dense, w, compute_mode="donot_use_mm_for_euclid_dist").square()
    square = torch.where(real[..., None], square, torch.inf)
    mean = w.mean(1, keepdim=True)
    for name, dim, exists, own in (("winner", 2, real, dense), ("nearest", 1, filled, w)):
        index = getattr(out, name).clamp(min=0)
        chosen, best = square.gather(dim, index.unsqueeze(dim)).squeeze(dim), square.amin(dim)
        other = (w if name == "winner" else dense).take_along_dim(index[..., None], 1)
        if isinstance(x, OneHot):
            allowed = 5e-7 * (best + own.square().sum(2) + other.square().sum(2))
        else:
            allowed = 1e-5 * (best + ((own - mean).square().sum(2) if w.shape[2] > 4 else 0))
        _require(~exists | (chosen - best <= allowed), f"{name} is not the closest")
        distance = getattr(out, f"{name}_dist")
        error = (distance - chosen.sqrt()).abs()
        _require(~exists | (error <= _rounding(distance) * chosen.sqrt() + 1e-18), f"{name}_dist is off")
    terms = dense * w.take_along_dim(out.winner.clamp(min=0)[..., None], 1)
    error = (out.value - terms.sum(2).relu()).abs()
    _require(error <= _rounding(out.value) * terms.abs().sum(2) + 1e-37, "value is off")


def exact_change(x: Tensor | OneHot, weight: Tensor, out: WTAOutput, **rule: Any) -> tuple[Tensor, Tensor]:
    """`wta_delta` of the reference in float64, given a backend's own outputs."""
    return wta_delta(x, weight.double(), out, **rule, backend="reference")


def assert_change(x: Tensor | OneHot, weight: Tensor, out: WTAOutput, change: Tensor, **rule: Any) -> None:
    expected, _ = exact_change(x, weight, out, **rule)
    scale = float(expected.abs().max()) + 0.01 * float(weight.abs().max())  # terms may cancel to less than their size
    assert_close(change.double(), expected, rtol=0, atol=_rounding(change) * scale)
