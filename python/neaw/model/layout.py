"""Which of a prepared cloud's columns are directions, and how they turn about the up axis."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neaw.data import Preprocessing
from neaw.data.columns import NORMALS, parse_columns


@dataclass(frozen=True)
class Layout:
    coordinates: int
    """The leading columns that place a point."""
    normals: tuple[int, ...] = ()
    """The columns of the normal's x and y, if there are both."""

    @classmethod
    def of(cls, columns: int, names: str | None = None) -> "Layout":
        """`names` is `Preprocessing.columns`."""
        if names is None:
            return cls(min(columns, 3))
        selection = parse_columns(names)
        normals = selection.rows_of(NORMALS[:2])
        return cls(selection.coordinates, tuple(normals) if len(normals) == 2 else ())


def turned(x: Tensor, y: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """The vectors `(x, y)`, turned anticlockwise."""
    return (x * cos).addcmul_(y, sin, value=-1), (y * cos).addcmul_(x, sin)


def turn_clouds(clouds: Tensor, angles: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Prepared clouds `[B, N, D]`, as `preprocessing` would leave them had each been turned by its angle in radians."""
    layout, scaling = Layout.of(clouds.shape[2], preprocessing.columns), preprocessing.scaling
    if layout.coordinates < 2:
        raise ValueError(f"rotations need points with 2 or 3 coordinates, not {layout.coordinates}")
    rows = clouds.transpose(1, 2).clone(memory_format=torch.contiguous_format)  # reductions run along memory
    place = rows[:, : layout.coordinates]
    centre = _box_centre(place)
    place -= centre
    cos, sin = (part.to(rows)[:, None] for part in (angles.cos(), angles.sin()))
    for x, y in filter(None, [(0, 1), layout.normals]):
        rows[:, x], rows[:, y] = turned(rows[:, x], rows[:, y], cos, sin)
    place += centre if scaling == "none" else -_box_centre(place)
    if scaling in ("ball", "box"):
        size = place.square().sum(1).amax(1).sqrt() if scaling == "ball" else place.abs().amax((1, 2))
        place /= torch.where(size > 0, size, 1)[:, None, None]
    return rows.transpose(1, 2).contiguous()


def _box_centre(place: Tensor) -> Tensor:
    return (place.amin(2, keepdim=True) + place.amax(2, keepdim=True)) / 2
