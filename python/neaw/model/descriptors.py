"""A point's descriptor: where it lies, and the shape of its neighbourhood at several radii. Nothing here is learned."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

import neaw_kernels as nk
from neaw.model.layout import Layout, turned

# How much each part counts in a distance, beside a mean offset in units of its radius. Model files do not store these
# constants, so a change needs a new file version.
PLACE_WEIGHT = 0.55
SHAPE_WEIGHT = 0.6
TRACE_FLOOR = 0.02
"""Added to a covariance's trace before dividing by it: a lone point has no shape."""


def descriptor_size(columns: int, layout: Layout, radii: int) -> int:
    return 3 + 9 * radii + columns - layout.coordinates


def describe(
    x: Tensor, lengths: Tensor | None, layout: Layout, radii: Sequence[float], axes: Sequence[str]
) -> list[Tensor]:
    """Descriptors `[B, N, descriptor_size]` of clouds `[B, N, D]` whose padding is 0, one tensor for each of `axes`.

    A descriptor holds the place; the mean offsets x, y, z and the covariances xx, yy, zz, xy, xz, yz, each at every
    radius; and the cloud's other columns. "world" axes are the data's own. With "radial" ones, each point is first
    turned about the upright through the cloud's centroid until it lies on +x, and whatever a mirror would then negate
    loses its sign. So radial descriptors stay the same when the cloud is turned or mirrored.
    """
    place = functional.pad(x[..., : layout.coordinates], (0, 3 - layout.coordinates))
    moments = nk.local_moments(place, radii, lengths) if radii else place.new_empty(*place.shape[:2], 0, 10)
    # From here on a row holds one quantity for all points, so that the arithmetic runs along memory.
    shape = moments[..., 1:].permute(3, 2, 0, 1).contiguous()
    shape[3:] *= SHAPE_WEIGHT / (shape[3:6].sum(0) + TRACE_FLOOR)
    shape[6:] *= 2**0.5  # each stands twice in the matrix, whose distances do not depend on the axes
    others = x[..., layout.coordinates :].permute(2, 0, 1)
    world = torch.cat([place.permute(2, 0, 1) * PLACE_WEIGHT, shape.flatten(0, 1), others])
    rows = [world if name == "world" else _radial(world, lengths, layout, len(radii)) for name in axes]
    return [each.flatten(1).T.contiguous().view(*x.shape[:2], len(each)) for each in rows]


def _radial(world: Tensor, lengths: Tensor | None, layout: Layout, radii: int) -> Tensor:
    rows = world.clone()
    points = max(1, rows.shape[2]) if lengths is None else lengths.clamp(min=1)[:, None]
    x, y = rows[:2] - rows[:2].sum(2, keepdim=True) / points
    reach = torch.hypot(x, y)
    cos, sin = torch.where(reach > 0, x / reach, 1), torch.where(reach > 0, -y / reach, 0)
    rows[0], rows[1] = reach, 0

    dx, dy, _, xx, yy, _, xy, xz, yz = rows[3 : 3 + 9 * radii].unflatten(0, (9, radii))
    normal = [rows[3 + 9 * radii + column - layout.coordinates] for column in layout.normals]
    for outward, sideways in filter(None, [(dx, dy), (xz, yz), normal]):
        outward[:], sideways[:] = turned(outward, sideways, cos, sin)
        sideways.abs_()
    # The traceless part of the horizontal covariance is a vector that turns twice as fast.
    mean = (xx + yy) / 2
    stretch, shear = turned(xx - mean, xy * 0.5**0.5, cos * cos - sin * sin, 2 * cos * sin)
    xx[:], yy[:], xy[:] = mean + stretch, mean - stretch, shear.abs_() * 2**0.5
    return rows
