"""`torch.ops.neaw.local_moments`: the weighted moments of each point's neighbourhoods, with no neighbour lists."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.checks import arguments, values
from neaw_kernels.registry import op
from neaw_kernels.structures import Points, widest_float

MOMENTS = 10
SAMPLE = 4096
RADII = (1e-6, 1e6)  # their fourth powers, which the sums hold, stay well inside float32

_LEFT, _RIGHT = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_REFERENCE_PAIRS = 1 << 23


def local_moments(
    x: Tensor,
    radii: Sequence[float],
    lengths: Tensor | None = None,
    *,
    sample: int = SAMPLE,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    """`[B, N, len(radii), 10]` for points `x [B, N, 3]`: a mass, a mean offset, and a covariance xx yy zz xy xz yz.

    A neighbour at distance `d` weighs `max(0, 1 - (d / radius)^2)`. The mass is the mean weight over the cloud; the
    others are in units of the radius. In a cloud of more than `sample` points, only every `ceil(n / sample)`-th counts
    as a neighbour. The result is detached, and 0 on padding.
    """
    return torch.ops.neaw.local_moments.default(x, radii, lengths, sample, backend, check_finite)


def _fake(x: Tensor, radii: Sequence[float], *_: Any, **__: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], len(radii), MOMENTS), dtype=torch.promote_types(x.dtype, torch.float32))


@op(
    f'local_moments(Tensor x, float[] radii, Tensor? lengths=None, int sample={SAMPLE}, str backend="auto", '
    "bool check_finite=True) -> Tensor",
    _fake,
)
def _local_moments(
    x: Tensor,
    radii: Sequence[float],
    lengths: Tensor | None = None,
    sample: int = SAMPLE,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    if x.ndim not in (2, 3) or x.shape[-1] != 3:
        raise ValueError(f"x has shape {list(x.shape)}; expected [B, N, 3] or [N, 3]")
    if not radii or not all(RADII[0] <= radius <= RADII[1] for radius in radii):
        raise ValueError(f"radii is {list(radii)}; expected at least one, each from {RADII[0]:g} to {RADII[1]:g}")
    if sample < 1:
        raise ValueError(f"sample is {sample}; it must be at least 1")
    points = arguments.points(x, None, lengths, [x.new_empty(1, 3)])
    if check_finite:
        values.inputs(points, [])
    out = _fake(points.x, radii)
    family, _, instruction_set = backend.partition(":")
    if backend == "reference" or (backend == "auto" and not x.is_cpu):
        _reference(points, radii, sample, out)
    elif (backend == "auto" or family == "cpu") and x.is_cpu:
        scales = torch.tensor(radii, dtype=torch.float64, device="cpu")
        addresses = map(native.address, (points.x, points.lengths, scales, out))
        sizes = (*out.shape[:3], sample, out.dtype is torch.float64, native.threads())
        native.load("_neaw_moments").local_moments(instruction_set, *addresses, *sizes)
    else:
        raise ValueError(f"backend is {backend!r}; local_moments has auto, reference and, for CPU tensors, cpu")
    return out if points.batched else out.squeeze_(0)


def _reference(points: Points, radii: Sequence[float], sample: int, out: Tensor) -> None:
    """The sums as matrix products in the device's widest float, a bounded number of pairs at a time."""
    clouds, size, _ = points.x.shape
    real = points.real()
    lengths = real.sum(1, keepdim=True)
    chosen = torch.arange(min(size, sample), device=real.device) * ((lengths + sample - 1) // sample).clamp(min=1)
    counted = chosen < lengths
    x = points.x.to(widest_float(real.device))
    x = torch.where(real[..., None], x - x[:, :1], 0)  # near the origin, so that the products lose little
    neighbours = x.take_along_dim((chosen * counted)[..., None], 1)
    powers = torch.cat([torch.ones_like(neighbours[..., :1]), neighbours, _products(neighbours)], 2)
    powers *= counted[..., None]
    rows = max(1, _REFERENCE_PAIRS // max(1, clouds * chosen.shape[1]))
    for start in range(0, size, rows):
        centres = x[:, start : start + rows]
        squared = torch.cdist(centres, neighbours, compute_mode="use_mm_for_euclid_dist").square_()
        for scale, radius in enumerate(radii):
            mass, first, second = ((1 - squared / radius**2).relu_() @ powers).split([1, 3, 6], 2)
            mean = first / mass
            moments = [mass / counted.sum(1)[:, None, None], (mean - centres) / radius]
            moments.append((second / mass - _products(mean)) / radius**2)
            found = (mass > 0) & real[:, start : start + rows, None]
            out[:, start : start + rows, scale] = torch.where(found, torch.cat(moments, 2), 0)


def _products(vectors: Tensor) -> Tensor:
    return vectors[..., _LEFT] * vectors[..., _RIGHT]
