"""Minima across programs. A score and an index share one int64 key, which orders by score and then by index.

So `atomic_min` keeps the lowest index of the best score, in whatever order programs arrive. A float32 score fits
whole; a float64 score gives up as many of its last bits as the index needs.
"""

import triton
import triton.language as tl

EMPTY = tl.constexpr(0x7F7F_FFFF_FFFF_FFFF)  # a huge, finite score in either dtype
NOBODY = tl.constexpr(2**31 - 1)


def index_mask(size: int, double: bool) -> int:
    """The bits of a key that hold an index below `size`."""
    return (1 << (size.bit_length() if double else 31)) - 1


@triton.jit
def _ordered(bits: tl.tensor) -> tl.tensor:
    """Sign and magnitude to two's complement. Both zeros become 0."""
    magnitude = bits & (2**63 - 1 if bits.dtype == tl.int64 else 2**31 - 1)
    return tl.where(bits < 0, -magnitude, magnitude)


@triton.jit
def pack(score: tl.tensor, index: tl.tensor, mask: tl.tensor) -> tl.tensor:
    if score.dtype == tl.float64:
        high = _ordered(score.to(tl.int64, bitcast=True)) & ~mask.to(tl.int64)
    else:
        high = _ordered(score.to(tl.int32, bitcast=True)).to(tl.int64) << 32
    return high | (index & mask)


@triton.jit
def unpack_index(key: tl.tensor, mask: tl.tensor, size: tl.tensor) -> tl.tensor:
    """Below `size` whatever the scores were. An index unpacks to itself, so keys can be replaced in place."""
    return tl.minimum(key & mask, size - 1)


@triton.jit
def ceilings(slots: tl.tensor, mask: tl.tensor, dtype: tl.constexpr, SIGNED: tl.constexpr) -> tl.tensor:
    """The largest scores that could still beat these keys. Keys only fall, so a stale read is merely too high."""
    if dtype == tl.float64:
        bits = tl.load(slots, cache_modifier=".cg") | mask
    else:
        bits = tl.load(slots.to(tl.pointer_type(tl.int32)) + 1, cache_modifier=".cg")
    ceiling = bits.to(dtype, bitcast=True)
    if SIGNED:
        ceiling = tl.where(bits < 0, -(-bits).to(dtype, bitcast=True), ceiling)
    return ceiling


@triton.jit
def least(score: tl.tensor, index: tl.tensor, axis: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The minimum along an axis and its lowest index, in fewer instructions than `argmin` takes."""
    best = tl.min(score, axis)
    return best, tl.min(tl.where(score == tl.expand_dims(best, axis), tl.expand_dims(index, 1 - axis), NOBODY), axis)


@triton.jit
def offer_points(
    slots: tl.tensor,
    ceiling: tl.tensor,
    score: tl.tensor,
    point: tl.tensor,
    mask: tl.tensor,
    axis: tl.constexpr,
    SIGNED: tl.constexpr,
) -> None:
    """Lower each neuron's key to its nearest point in this tile, whose `axis` runs over the points.

    Late in a large cloud few tiles improve on any key, and the others skip the reduction. The vote on that is itself
    a reduction over the whole program, so all its threads branch alike, whatever each of them read.
    """
    if tl.min(tl.min(score - tl.expand_dims(ceiling, axis), 1 - axis), 0) <= 0:
        best, where = least(score if SIGNED else tl.maximum(score, 0), point, axis)
        tl.atomic_min(slots, pack(best, where, mask), mask=best <= ceiling, sem="relaxed")
