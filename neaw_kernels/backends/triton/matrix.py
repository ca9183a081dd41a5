"""The sweep for wide dense input, on the matrix units.

Scores are `|x|^2 - 2 x.w + |w|^2` about the weights' mean, so their error goes with the spread of the data and not
with its place. A float32 row is scaled by a power of two and split into two float16 halves, which hold 22 bits of
it; three products of halves then give `x.w`. That is the precision of three TF32 products at twice their rate, and
the interpreter shows its true error. Matrix units truncate as they add, so each slab of at most 128 inputs starts
from zero, with its small terms. float64 rows are multiplied as they are.

Ragged tiles repeat the last point or neuron. A repeat ties with its original, so no score needs a mask.
"""

import triton
import triton.language as tl

from neaw_kernels.backends.triton.keys import ceilings, least, offer_points, pack
from neaw_kernels.backends.triton.launch import kernel, span
from neaw_kernels.backends.triton.pieces import block, cloud_size, report, reset, share_of_sweep, too_large


@triton.jit
def _slab(rows: tl.tensor, start: tl.tensor, D: tl.constexpr, BLOCK_D: tl.constexpr) -> tl.tensor:
    column = start + tl.arange(0, BLOCK_D)[None, :]
    return tl.load(rows[:, None] + column, mask=column < D, other=0)


@triton.jit
def _centred(rows: tl.tensor, centre: tl.tensor, start: tl.tensor, D: tl.constexpr, BLOCK_D: tl.constexpr) -> tl.tensor:
    column = start + tl.arange(0, BLOCK_D)
    return _slab(rows, start, D, BLOCK_D) - tl.load(centre + column, mask=column < D, other=0)[None, :]


@triton.jit
def _measure(
    rows: tl.tensor, centre: tl.tensor, D: tl.constexpr, BLOCK_D: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Each centred row's squared norm, the power of two that takes its peak just under 2^15, and its inverse."""
    norm = tl.full(rows.shape, 0, tl.float64)
    peak = tl.full(rows.shape, 0, tl.float32)
    for start in range(0, D, BLOCK_D):
        slab = _centred(rows, centre, start, D, BLOCK_D)
        norm += tl.sum(slab * slab, 1).to(tl.float64)
        peak = tl.maximum(peak, tl.max(tl.abs(slab), 1).to(tl.float32))
    exponent = tl.maximum(peak.to(tl.int32, bitcast=True) >> 23, 15) - 14
    scale = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    return norm.to(centre.dtype.element_ty), scale, (exponent << 23).to(tl.float32, bitcast=True)


@triton.jit
def _halves(slab: tl.tensor, scale: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    scaled = slab * scale[:, None]
    high = scaled.to(tl.float16)
    return high, (scaled - high.to(tl.float32)).to(tl.float16)


@triton.jit
def _products(x_high: tl.tensor, x_low: tl.tensor, high: tl.tensor, low: tl.tensor, place: tl.tensor) -> tl.tensor:
    w_high = tl.load(high + place)
    return tl.dot(x_high, w_high, tl.dot(x_low, w_high, tl.dot(x_high, tl.load(low + place))))


@kernel
def prepare_matrix(
    weight: tl.tensor,
    centres: tl.tensor,
    high: tl.tensor,
    low: tl.tensor,
    norms: tl.tensor,
    factors: tl.tensor,
    winner: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    features: tl.tensor,
    fault: tl.tensor,
    point_total: tl.int64,
    neuron_total: tl.int64,
    slot_total: tl.int64,
    K: tl.int32,
    group_tiles: tl.int32,
    all_tiles: tl.int32,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """Centre and split the weights into rows of `WIDTH`, and reset the outputs. Without `low`, only centre them."""
    reset(winner, slots, counts, features, point_total, neuron_total, slot_total)
    if tl.program_id(0) < all_tiles:
        group = (tl.program_id(0) // group_tiles).to(tl.int64)
        rows = weight + (group * K + tl.minimum(block(tl.program_id(0) % group_tiles, BLOCK_K), K - 1)) * D
        centre = centres + group * D
        target = block(tl.program_id(0), BLOCK_K)
        norm, scale, inverse = _measure(rows, centre, D, BLOCK_D)
        tl.store(norms + target, norm)
        if low is not None:
            tl.store(factors + target, -2 * inverse)
        for start in range(0, D, BLOCK_D):
            report(fault, too_large(_slab(rows, start, D, BLOCK_D)))
            place = target[:, None] * WIDTH + start + tl.arange(0, BLOCK_D)[None, :]
            slab = _centred(rows, centre, start, D, BLOCK_D)
            if low is None:
                tl.store(high + place, slab)
            else:
                w_high, w_low = _halves(slab, scale)
                tl.store(high + place, w_high)
                tl.store(low + place, w_low)


@kernel
def sweep_matrix(
    x: tl.tensor,
    lengths: tl.tensor,
    centres: tl.tensor,
    high: tl.tensor,
    low: tl.tensor,
    norms: tl.tensor,
    factors: tl.tensor,
    winner: tl.tensor,
    slots: tl.tensor,
    N: tl.int32,
    point_tiles: tl.int32,
    neuron_tiles: tl.int32,
    per_program: tl.int32,
    per_cloud: tl.int32,
    point_mask: tl.int32,
    neuron_mask: tl.int32,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """Offer each pair to its point's key in `winner` and to its neuron's key in `slots`."""
    cloud, tile, first, last = share_of_sweep(point_tiles, neuron_tiles, per_program)
    size = cloud_size(lengths, cloud, N)
    if tile * BLOCK_N < size:
        point = tl.minimum(tile * BLOCK_N + tl.arange(0, BLOCK_N), size - 1)
        rows = x + (cloud * N + point) * D
        group = cloud * per_cloud
        centre = centres + group * D
        x_norm, scale, inverse = _measure(rows, centre, D, BLOCK_D)
        if low is not None and WIDTH == BLOCK_D:  # the points stay on chip for the whole sweep
            x_high, x_low = _halves(_centred(rows, centre, 0, D, BLOCK_D), scale)
        within = tl.arange(0, BLOCK_K)[None, :].to(tl.int64) * WIDTH + tl.arange(0, BLOCK_D)[:, None]
        best = tl.full((BLOCK_N,), float("inf"), x.dtype.element_ty)
        choice = tl.full((BLOCK_N,), 0, tl.int32)
        for step in span(first, last, 1):
            origin = (group * neuron_tiles + step) * BLOCK_K
            place = origin * WIDTH + within
            prepared = origin + tl.arange(0, BLOCK_K)
            neuron_slots = (cloud * neuron_tiles + step) * BLOCK_K + tl.arange(0, BLOCK_K)
            # These loads come first, so that they arrive while the products run.
            w_norm = tl.load(norms + prepared)[None, :]
            if slots is not None:
                ceiling = ceilings(slots + neuron_slots, point_mask, best.dtype, False)
            if low is None:
                dots = tl.full((BLOCK_N, BLOCK_K), 0, tl.float64)
                for start in range(0, D, BLOCK_D):
                    slab = _centred(rows, centre, start, D, BLOCK_D)
                    dots = tl.dot(slab, tl.load(high + place + start), dots, "ieee", out_dtype=tl.float64)
                by_point = w_norm - 2 * dots
            else:
                factor = tl.load(factors + prepared)[None, :]
                if WIDTH == BLOCK_D:
                    dots = _products(x_high, x_low, high, low, place) * inverse[:, None]
                else:
                    dots = tl.full((BLOCK_N, BLOCK_K), 0, tl.float32)
                    for start in range(0, D, BLOCK_D):
                        slab_high, slab_low = _halves(_centred(rows, centre, start, D, BLOCK_D), scale)
                        dots = tl.fma(_products(slab_high, slab_low, high, low, place + start), inverse[:, None], dots)
                by_point = tl.fma(dots, factor, w_norm)
            score, where = least(by_point, tl.arange(0, BLOCK_K), 1)
            choice = tl.where(score < best, step * BLOCK_K + where, choice)
            best = tl.minimum(best, score)
            if slots is not None:
                offer_points(slots + neuron_slots, ceiling, by_point + x_norm[:, None], point, point_mask, 0, False)
        real = tile * BLOCK_N + tl.arange(0, BLOCK_N) < size
        tl.atomic_min(winner + cloud * N + point, pack(best, choice, neuron_mask), mask=real, sem="relaxed")
