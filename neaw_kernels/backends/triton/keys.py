"""Minima across programs. A score and an index share one int64 key, which orders by score and then by index.

So `atomic_min` keeps the lowest index of the best score, in whatever order programs arrive. A float32 score fits
whole; a float64 score gives up as many of its last bits as the index needs.
"""

import triton
import triton.language as tl

EMPTY = tl.constexpr(2**63 - 1)  # its score reads as NaN
NOBODY = tl.constexpr(2**31 - 1)


def index_mask(size: int, double: bool) -> int:
    """The bits of a key that hold an index below `size`."""
    return (1 << (size.bit_length() if double else 31)) - 1


@triton.jit
def _ordered(bits: tl.tensor) -> tl.tensor:
    """Sign and magnitude to two's complement, and back. Both zeros become 0."""
    magnitude = bits & (EMPTY if bits.dtype == tl.int64 else NOBODY)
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
def _ceiling(key: tl.tensor, mask: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """The largest score that could still beat the key."""
    bits = key | mask if dtype == tl.float64 else (key >> 32).to(tl.int32)
    return tl.where(bits < 0, (-EMPTY - 1 if dtype == tl.float64 else -NOBODY - 1) - bits, bits).to(dtype, bitcast=True)


@triton.jit
def least(score: tl.tensor, index: tl.tensor, axis: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The minimum along an axis and its lowest index, in fewer instructions than `argmin` takes."""
    best = tl.min(score, axis)
    return best, tl.min(tl.where(score == tl.expand_dims(best, axis), tl.expand_dims(index, 1 - axis), NOBODY), axis)


@triton.jit
def offer_points(slots: tl.tensor, score: tl.tensor, point: tl.tensor, mask: tl.tensor, axis: tl.constexpr) -> None:
    """Lower each neuron's key to its nearest point in this tile, whose `axis` runs over the points.

    Late in a large cloud few tiles improve on any key, and the others skip the reduction. Keys only fall, so a stale
    read skips nothing that matters. The vote is a reduction over the whole program, so all its threads branch alike.
    """
    ceiling = _ceiling(tl.load(slots, cache_modifier=".cg"), mask, score.dtype)
    beaten = tl.min(tl.min((score > tl.expand_dims(ceiling, axis)).to(tl.int32), 1 - axis), 0)
    if beaten == 0:
        best, where = least(score, point, axis)
        tl.atomic_min(slots, pack(best, where, mask), mask=~(best > ceiling), sem="relaxed")
