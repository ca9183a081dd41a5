"""A batch's patches, in blocks small enough to stay in the cache.

A patch lists its entries as `[*kernel, C]`, so that it is read in long runs from a channels-last window of the image.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from neaw_kernels.conv.geometry import Geometry
from neaw_kernels.structures import WTAOutput, compute_dtype, empty_output

CPU_BLOCK, DEVICE_BLOCK = 1 << 20, 1 << 25
"""The entries of a block. They do not depend on the thread count, and so neither do the bits."""
LEAST_PATCHES = 512
"""Each call of an op first passes over the weights, which costs as much as some dozens of patches."""


class Block(NamedTuple):
    """Whole images, or one run of a single image's patches."""

    images: slice
    positions: tuple[slice, ...]  # on the feature map
    first: int  # the number of its first patch within the image

    @property
    def shape(self) -> list[int]:
        return [part.stop - part.start for part in (self.images, *self.positions)]

    @property
    def size(self) -> int:
        """Its patches of each image."""
        return math.prod(self.shape[1:])

    @property
    def run(self) -> tuple[slice, slice]:
        """Its place in a tensor `[B, N]`."""
        return self.images, slice(self.first, self.first + self.size)


def empty_outputs(x: Tensor, weight: Tensor, geometry: Geometry, by_patch: bool) -> WTAOutput:
    """Room for those of `wta`. Without `by_patch`, the three that are `[B, N]` get none."""
    points = math.prod(geometry.map_size(x, weight)) if by_patch else 0
    return empty_output(x.new_empty((x.shape[0], points, 0)), weight.shape[0], compute_dtype(x, weight))


class Patches:
    """The patches of `x [B, C, *size]` that `weight [K, C, *kernel]` meets. `neurons [K, D]` is in their order."""

    def __init__(self, x: Tensor, weight: Tensor, geometry: Geometry) -> None:
        self.x, self.weight, self.geometry = x, weight, geometry
        self.dtype = compute_dtype(x, weight)
        self.neurons = weight.movedim(1, -1).to(self.dtype).flatten(1).contiguous()
        self.map_size = geometry.map_size(x, weight)
        self.count = math.prod(self.map_size)
        self._pixels = x.movedim(1, -1)
        self._kernel, self._spans = weight.shape[2:], geometry.spans(weight)

        entries = CPU_BLOCK if x.is_cpu else DEVICE_BLOCK
        cost = self._cost() + 4 + 8 * weight.shape[0] // self.count  # with its outputs, and its share of its image's
        self._room = max(entries // cost, min(LEAST_PATCHES, 8 * entries // cost), 1)

    @property
    def whole_images(self) -> bool:
        return self.count <= self._room

    def blocks(self) -> Iterator[Block]:
        """In the order of the patches. An empty batch has one empty block."""
        sizes = [self.x.shape[0], *self.map_size]
        cut = next(axis for axis in range(len(sizes)) if math.prod(sizes[axis + 1 :]) <= self._room or not sizes[0])
        inner, length = math.prod(sizes[cut + 1 :]), sizes[cut]
        parts = max(math.ceil(length / max(self._room // inner, 1)), 1)
        for *outer, part in product(*map(range, sizes[:cut]), range(parts)):
            places = [
                *(slice(at, at + 1) for at in outer),
                slice(length * part // parts, length * (part + 1) // parts),
                *(slice(0, size) for size in sizes[cut + 1 :]),
            ]
            images, *positions = places
            first = sum(at.start * math.prod(self.map_size[axis + 1 :]) for axis, at in enumerate(positions))
            yield Block(images, tuple(positions), first)

    def clouds(self, block: Block) -> Tensor:
        """`[images, patches, D]`."""
        return self._view(self._window(block), block).reshape(block.shape[0], block.size, self.neurons.shape[1])

    def add_to_images(self, target: Tensor, block: Block, clouds: Tensor) -> None:
        """The adjoint of `clouds`: add each entry to the pixel of `target [B, C, *size]` that it stands for."""
        reach, pixels = self._reach(block), target.movedim(1, -1)[block.images]
        window = clouds.new_zeros(len(pixels), *map(len, reach), pixels.shape[-1])
        view = self._view(window, block)
        entries = clouds.view(view.shape)
        for offset in product(*map(range, self._kernel)):  # the entries at one offset never share a pixel
            at: tuple[Any, ...] = (..., *offset, slice(None))
            view[at].add_(entries[at])
        if self._is_zero_padded(reach):
            inside, source = self._overlap(reach)
            pixels[source].add_(window[inside])
        else:
            images = torch.arange(len(pixels), device=pixels.device).view(-1, *[1] * len(reach))
            pixels.index_put_((images, *self._sources(reach)), window, accumulate=True)

    def as_weight(self, rows: Tensor) -> Tensor:
        """`[K, D]`, in the patches' order, as a contiguous `[K, C, *kernel]`."""
        return (
            rows.view(rows.shape[0], *self._kernel, -1)
            .movedim(-1, 1)
            .to(self.dtype, memory_format=torch.contiguous_format, copy=True)
        )

    def _cost(self) -> int:
        """The entries that a patch takes in a block: its own, or its share of the window."""
        return max(self.neurons.shape[1], self._window_share())

    def _window_share(self) -> int:
        axes = zip(self.map_size, self.geometry.stride, self._spans, strict=True)
        pixels = math.prod([(patches - 1) * stride + span for patches, stride, span in axes])
        return math.ceil(self.x.shape[1] * pixels / self.count)

    def _reach(self, block: Block) -> list[range]:
        """The pixels under a block along each axis. Those of the padding lie outside the image."""
        axes = zip(block.positions, self.geometry.stride, self.geometry.before, self._spans, strict=True)
        return [
            range(at.start * stride - before, (at.stop - 1) * stride - before + span)
            for at, stride, before, span in axes
        ]

    def _window(self, block: Block) -> Tensor:
        """`[images, *reach, C]`, padded."""
        reach, pixels = self._reach(block), self._pixels[block.images]
        if reach == [range(size) for size in pixels.shape[1:-1]]:
            return pixels.to(self.dtype).contiguous()
        if not self._is_zero_padded(reach):
            sources: tuple[Any, ...] = (slice(None), *self._sources(reach))
            return pixels[sources].to(self.dtype).contiguous()
        inside, source = self._overlap(reach)
        window = pixels.new_zeros((pixels.shape[0], *map(len, reach), pixels.shape[-1]), dtype=self.dtype)
        window[inside] = pixels[source]
        return window

    def _view(self, window: Tensor, block: Block) -> Tensor:
        """The window's patches, `[images, *positions, *kernel, C]`, with no copy."""
        image, *axes, channel = window.stride()
        between = [axis * stride for axis, stride in zip(axes, self.geometry.stride, strict=True)]
        within = [axis * dilation for axis, dilation in zip(axes, self.geometry.dilation, strict=True)]
        return window.as_strided((*block.shape, *self._kernel, window.shape[-1]), (image, *between, *within, channel))

    def _is_zero_padded(self, reach: list[range]) -> bool:
        """Whether all of the window that lies outside the image, if any does, is zeros."""
        axes = zip(reach, self._pixels.shape[1:-1], strict=True)
        return self.geometry.padding_mode == "zeros" or all(at.start >= 0 and at.stop <= size for at, size in axes)

    def _overlap(self, reach: list[range]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """What a window and its images share: its place in the one, and in the other."""
        inside, source = [slice(None)], [slice(None)]
        for at, size in zip(reach, self._pixels.shape[1:-1], strict=True):
            start = max(at.start, 0)
            stop = max(min(at.stop, size), start)
            inside.append(slice(start - at.start, stop - at.start))
            source.append(slice(start, stop))
        return tuple(inside), tuple(source)

    def _sources(self, reach: list[range]) -> list[Tensor]:
        """The pixel that each place of a window copies: one index an axis, shaped to broadcast."""
        sources = []
        for axis, (at, size) in enumerate(zip(reach, self._pixels.shape[1:-1], strict=True)):
            index = torch.arange(at.start, at.stop, device=self._pixels.device)
            if self.geometry.padding_mode == "reflect":
                index = size - 1 - (size - 1 - index.abs()).abs()
            index = index % size if self.geometry.padding_mode == "circular" else index.clamp(0, size - 1)
            sources.append(index.view(-1, *[1] * (len(reach) - axis - 1)))
        return sources
