"""The paper's equations in plain, dense torch: slow, exact, and the same on any device."""

import torch
from torch import Tensor

from neaw_kernels.backends.base import Backend
from neaw_kernels.rules import Coefficient, Rule
from neaw_kernels.structures import Points, WTAOutput, widest_float


def densify(points: Points, weight: Tensor) -> tuple[Tensor, Tensor]:
    """`x [B, N, D]` with zeros on padding, and the weight, in the device's widest float."""
    x, w = (t.to(widest_float(t.device)) for t in (points.x, weight))
    if points.index is not None:
        x = x[..., None] * (points.index[..., None] == torch.arange(w.shape[-1], device=w.device))
    return torch.where(points.real()[..., None], x, 0), w


def _least(distance: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The minimum and its lowest index; inf and -1 where there is no candidate."""
    nobody = distance.new_full([1 if axis == dim else size for axis, size in enumerate(distance.shape)], torch.inf)
    least, where = torch.cat([nobody, distance], dim).min(dim)
    return least, where - 1


class ReferenceBackend(Backend):
    def assign(self, points: Points, weight: Tensor) -> WTAOutput:
        x, w = densify(points, weight)
        w, real = w.expand(len(x), -1, -1), points.real()
        distance = torch.cdist(x, w, compute_mode="donot_use_mm_for_euclid_dist")  # [B, N, K]
        distance = torch.where(real[..., None], distance, torch.inf)
        winner_dist, winner = _least(distance, 2)
        nearest_dist, nearest = _least(distance, 1)
        won = winner[..., None] == torch.arange(w.shape[1], device=w.device)
        value = (x * w.take_along_dim(winner.clamp(min=0)[..., None], 1)).sum(2).relu()
        dtype = points.x.dtype
        winner_dist = torch.where(real, winner_dist, 0)
        return WTAOutput(winner, value.to(dtype), winner_dist.to(dtype), won.sum(1), nearest, nearest_dist.to(dtype))

    def delta(self, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None) -> Tensor:
        x, w = densify(points, weight)
        real = points.real()[..., None]
        y = torch.where(real, out.value[..., None], 0).to(x.dtype)
        coefficient: dict[Coefficient, Tensor | int] = {Coefficient.ZERO: 0, Coefficient.ONE: 1, Coefficient.VALUE: y}
        if gate is None:
            paired = out.winner[..., None] == torch.arange(len(w), device=w.device)
        else:
            paired = out.nearest[:, None] == torch.arange(x.shape[1], device=w.device)[:, None]
            coefficient[Coefficient.GATE] = gate[:, None].to(x.dtype)
        sizes = real.sum(1, keepdim=True).clamp(min=1)
        alpha = (paired & real).to(x.dtype) * coefficient[rule.alpha] / sizes  # [B, N, K]
        change = torch.einsum("bnk,bnd->kd", alpha, x) - (alpha * coefficient[rule.gamma]).sum((0, 1))[:, None] * w
        return change.to(points.x.dtype)
