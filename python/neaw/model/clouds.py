"""A set of equal-sized clouds, served to a device whether or not it fits there."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from neaw.data import Preprocessing
from neaw.model.layout import turn_clouds
from neaw_kernels.checks.values import LIMIT

RESIDENT_HOST_BYTES = 256 << 20
"""A memory-mapped set up to this size is read once; a larger one is streamed in every pass."""

BLOCK_BYTES = 4 << 20
MAX_BLOCK_CLOUDS = 256


class Clouds:
    """Points `[M, N, D]` from a tensor, an array or a memory map, checked once so that the ops need not.

    They are kept on `device` where they fit, and otherwise read block by block.
    """

    def __init__(self, points: Tensor | np.ndarray, device: torch.device | str = "cpu") -> None:
        if points.ndim != 3:
            raise ValueError(f"points must have the shape [clouds, points, columns], not {list(points.shape)}")
        self.device = torch.device(device)
        self.points_per_cloud, self.columns = int(points.shape[1]), int(points.shape[2])
        self._cloud_bytes = max(1, 4 * self.points_per_cloud * self.columns)
        self._rows = torch.arange(len(points))
        self._turn: tuple[Tensor, Preprocessing] | None = None
        self._resident = self._fits(points)
        self._points = self._to_device(points) if self._resident else points
        self._check_finite()

    def __len__(self) -> int:
        return len(self._rows)

    def select(self, positions: Tensor | np.ndarray | slice) -> "Clouds":
        """Some of the clouds, or all in another order, without copying them."""
        subset = copy.copy(self)
        subset._rows = self._rows[positions]
        if self._turn is not None:
            subset._turn = (self._turn[0][positions], self._turn[1])
        return subset

    def turned(self, angles: Tensor, preprocessing: Preprocessing) -> "Clouds":
        """The clouds, each to be turned about the up axis by its angle when it is read; see `turn_clouds`."""
        view = copy.copy(self)
        view._turn = (angles if self._turn is None else angles + self._turn[0], preprocessing)
        return view

    def read(self) -> Tensor:
        """All the clouds, as one tensor on the device."""
        if isinstance(self._points, Tensor):
            points = self._to_device(self._points.index_select(0, self._rows.to(self._points.device)))
        else:
            points = self._to_device(self._points[self._rows.numpy()])
        return points if self._turn is None else turn_clouds(points, *self._turn)

    def blocks(self, multiple: int = 1) -> Iterator[Tensor]:
        """The clouds in order, a few megabytes at a time. Each block but the last holds a multiple of `multiple`."""
        size = max(1, min(BLOCK_BYTES // self._cloud_bytes, MAX_BLOCK_CLOUDS) // multiple) * multiple
        for start in range(0, len(self), size):
            yield self.select(slice(start, start + size)).read()

    def indexed_blocks(self, multiple: int = 1) -> Iterator[tuple[Tensor, Tensor]]:
        """Like `blocks`, as pairs `(data, order)` that stand for `data[order]`. Resident clouds need no copy."""
        if self._resident and self._turn is None and isinstance(self._points, Tensor):
            yield self._points, self._rows.to(self.device)
        else:
            for block in self.blocks(multiple):
                yield block, torch.arange(len(block), device=self.device)

    def _fits(self, points: Tensor | np.ndarray) -> bool:
        size = len(points) * self._cloud_bytes
        if self.device.type == "cuda":
            return (isinstance(points, Tensor) and points.is_cuda) or size <= torch.cuda.mem_get_info(self.device)[
                0
            ] // 2
        return size <= RESIDENT_HOST_BYTES or isinstance(points, Tensor)

    def _to_device(self, points: Tensor | np.ndarray) -> Tensor:
        if isinstance(points, np.ndarray):
            points = torch.from_numpy(np.require(points, np.float32, ["C_CONTIGUOUS", "WRITEABLE"]))
        return points.detach().to(self.device, torch.float32).contiguous()

    def _check_finite(self) -> None:
        start = 0
        for block in self.blocks():
            if not within_range(block):
                cloud = start + next(i for i, points in enumerate(block) if not within_range(points))
                raise ValueError(f"cloud {cloud} holds NaN, inf or a coordinate past {LIMIT:g}")
            start += len(block)


Points = Clouds | Tensor | np.ndarray


def as_clouds(points: Points, device: torch.device) -> Clouds:
    return points if isinstance(points, Clouds) else Clouds(points, device)


def within_range(tensor: Tensor) -> bool:
    """False if `tensor` holds NaN, inf or a magnitude that the ops refuse."""
    return tensor.numel() == 0 or all(abs(float(end)) <= LIMIT for end in tensor.detach().aminmax())
