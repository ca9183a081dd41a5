"""Small steps that several kernels take."""

import triton
import triton.language as tl

from neaw_kernels.backends.triton import tiles
from neaw_kernels.backends.triton.keys import EMPTY
from neaw_kernels.checks import values

LIMIT = tl.constexpr(values.LIMIT)
CLEARED = tl.constexpr(tiles.CLEARED)


@triton.jit
def block(number: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """The 64-bit positions in a tile."""
    return number.to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def cloud_size(lengths: tl.tensor, cloud: tl.tensor, N: tl.tensor) -> tl.tensor:
    """From 0 to N, whatever `lengths` holds."""
    if lengths is None:
        size = tl.full(cloud.shape, 0, tl.int32) + N
    else:
        size = tl.minimum(tl.maximum(tl.load(lengths + cloud), 0), N).to(tl.int32)
    return size


@triton.jit
def column_of(index: tl.tensor, D: tl.constexpr) -> tl.tensor:
    return tl.minimum(tl.maximum(index, 0), D - 1)


@triton.jit
def too_large(number: tl.tensor) -> tl.tensor:
    return ~(tl.abs(number) <= LIMIT)


@triton.jit
def report(fault: tl.tensor, bad: tl.tensor) -> None:
    tl.store(fault, 1, mask=tl.max(bad.to(tl.int32)) > 0)


@triton.jit
def reset(
    winner: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    features: tl.tensor,
    point_total: tl.tensor,
    neuron_total: tl.tensor,
    slot_total: tl.tensor,
) -> None:
    """This program's part of all that a layer fills by atomics."""
    place = block(tl.program_id(0), CLEARED)
    tl.store(winner + place, EMPTY, mask=place < point_total)
    if slots is not None:
        tl.store(slots + place, EMPTY, mask=place < slot_total)
    if counts is not None:
        tl.store(counts + place, 0, mask=place < neuron_total)
    if features is not None:
        tl.store(features + place, 0, mask=place < neuron_total)


@triton.jit
def share_of_sweep(
    point_tiles: tl.tensor, neuron_tiles: tl.tensor, per_program: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """This program's cloud and tile of points, and its first and past-the-last tile of neurons."""
    shares = (neuron_tiles + per_program - 1) // per_program
    tile = tl.program_id(0) // shares
    first = tl.program_id(0) % shares * per_program
    return (tile // point_tiles).to(tl.int64), tile % point_tiles, first, tl.minimum(first + per_program, neuron_tiles)
