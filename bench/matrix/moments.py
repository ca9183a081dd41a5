"""The job of `local_moments`, against float32 matrix products."""

from functools import partial

import torch
from torch import Tensor

import neaw
import neaw_kernels as nk
from bench.matrix.cell import Call, Job, maybe_compiled

RADII = neaw.Settings.from_preset("best").radii


def _products(vectors: Tensor) -> Tensor:
    return vectors[..., [0, 1, 2, 0, 0, 1]] * vectors[..., [0, 1, 2, 1, 2, 2]]


def _of_cloud(x: Tensor) -> Tensor:
    powers, norms = torch.cat([torch.ones(len(x), 1), x, _products(x)], 1), x.square().sum(1)
    squares, radii = torch.addmm(norms[:, None] + norms, x, x.T, alpha=-2), torch.tensor(RADII)[:, None]
    sums = torch.stack([(radius**2 - squares).relu_() @ powers for radius in RADII], 1)
    mean, second = (sums[..., 1:] / sums[..., :1]).split([3, 6], 2)
    mass = sums[..., :1] / (len(x) * radii**2)
    return torch.cat([mass, (mean - x[:, None]) / radii, (second - _products(mean)) / radii**2], 2)


def moments(clouds: int, points: int) -> Job:
    """On a sphere's surface. The reference takes a cloud at a time, so that its distances stay in the cache."""
    torch.manual_seed(0)
    x = torch.nn.functional.normalize(torch.randn(clouds, points, 3), dim=2)

    def reference(compiled: bool) -> Call:
        of_cloud = maybe_compiled(_of_cloud, compiled)
        return lambda: torch.stack([of_cloud(cloud) for cloud in x])

    written = clouds * points * len(RADII) * 10 * x.element_size()
    return Job(partial(nk.local_moments, x, RADII), reference, lambda out: [out], 0.01, traffic=x.nbytes + written)
