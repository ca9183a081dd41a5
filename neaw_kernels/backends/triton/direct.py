"""The sweep for narrow dense input and for one-hot input, neither of which needs a matrix product.

Ragged tiles repeat the last point or neuron. A repeat ties with its original, so no score needs a mask.
"""

import triton
import triton.language as tl

from neaw_kernels.backends.triton.keys import NOBODY, ceilings, least, offer_points, pack
from neaw_kernels.backends.triton.launch import kernel, span
from neaw_kernels.backends.triton.pieces import block, cloud_size, column_of, report, reset, share_of_sweep, too_large


@kernel
def prepare_direct(
    weight: tl.tensor,
    table: tl.tensor,
    norms: tl.tensor,
    parts: tl.tensor,
    winner: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    features: tl.tensor,
    fault: tl.tensor,
    point_total: tl.int64,
    neuron_total: tl.int64,
    slot_total: tl.int64,
    rows: tl.int64,
    K: tl.int32,
    padded: tl.int32,
    D: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """Transpose each set of weights into `table [D, padded]`, and reset the outputs.

    For one-hot input, also sum each neuron's squares in float64: into `norms`, and as two `parts`, the largest square
    and the rest. From those, the sum of all squares but one follows without cancellation.
    """
    reset(winner, slots, counts, features, point_total, neuron_total, slot_total)
    if tl.program_id(0).to(tl.int64) * BLOCK_K < rows:
        row = block(tl.program_id(0), BLOCK_K)
        inside = row < rows
        group = row // padded
        neuron = row % padded
        source = weight + (group * K + tl.minimum(neuron, K - 1)) * D
        peaks = tl.full((BLOCK_K, BLOCK_D), 0, tl.float64)
        rests = tl.full((BLOCK_K, BLOCK_D), 0, tl.float64)
        bad = tl.full((BLOCK_K, BLOCK_D), 0, tl.int1)
        for start in range(0, D, BLOCK_D):
            column = start + tl.arange(0, BLOCK_D)[None, :]
            mask = inside[:, None] & (column < D)
            w = tl.load(source[:, None] + column, mask=mask, other=0)
            tl.store(table + (group[:, None] * D + column) * padded + neuron[:, None], w, mask=mask)
            bad |= too_large(w)
            square = w.to(tl.float64) * w.to(tl.float64)
            rests += tl.minimum(peaks, square)
            peaks = tl.maximum(peaks, square)
        report(fault, bad)
        if norms is not None:
            lane = tl.arange(0, BLOCK_D)
            lowest, at = least(-peaks, lane, 1)
            rest = tl.sum(rests + tl.where(lane[None, :] == at[:, None], 0, peaks), 1)
            tl.store(norms + row, rest - lowest, mask=inside)
            tl.store(parts + 2 * row, -lowest, mask=inside)
            tl.store(parts + 2 * row + 1, rest, mask=inside)


@triton.jit
def _squared_distances(coordinates: tl.tuple, w: tl.tensor, padded: tl.tensor, D: tl.constexpr) -> tl.tensor:
    gap = coordinates[0] - tl.load(w)
    total = gap * gap
    for d in tl.static_range(1, D):
        gap = coordinates[d] - tl.load(w + d * padded)
        total = tl.fma(gap, gap, total)
    return total


@kernel
def sweep_direct(
    x: tl.tensor,
    index: tl.tensor,
    lengths: tl.tensor,
    table: tl.tensor,
    norms: tl.tensor,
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
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """Offer each pair to its point's key in `winner` and to its neuron's key in `slots`.

    Dense scores are sums of squared differences. A one-hot pair's is `s^2 - 2 s W[k, j] + |w_k|^2`, and each minimum
    leaves out the term that its candidates share, which would only round their differences away.
    The sweep notes only the tile of a point's winner, and scores that tile again at the end.
    """
    cloud, tile, first, last = share_of_sweep(point_tiles, neuron_tiles, per_program)
    size = cloud_size(lengths, cloud, N)
    if tile * BLOCK_N < size:
        point = tl.minimum(tile * BLOCK_N + tl.arange(0, BLOCK_N), size - 1)
        row = cloud * N + point
        padded = neuron_tiles.to(tl.int64) * BLOCK_K
        group = cloud * per_cloud
        table += group * D * padded
        if index is None:
            coordinates = (tl.load(x + row * D)[None, :],)
            for d in tl.static_range(1, D):
                coordinates += (tl.load(x + row * D + d)[None, :],)  # type: ignore[assignment]
        else:
            s = tl.load(x + row)[None, :]
            columns = table + column_of(tl.load(index + row), D)[None, :] * padded
        best = tl.full((BLOCK_N,), float("inf"), x.dtype.element_ty)
        choice = tl.full((BLOCK_N,), 0, tl.int32)
        for step in span(first, last, 1):
            neuron = step * BLOCK_K + tl.arange(0, BLOCK_K)
            if slots is not None:
                ceiling = ceilings(slots + cloud * padded + neuron, point_mask, best.dtype, index is not None)
            if index is None:
                by_point = _squared_distances(coordinates, table + neuron[:, None], padded, D)
                by_neuron = by_point
            else:
                w = tl.load(columns + neuron[:, None])
                by_point = tl.fma(-2 * s, w, tl.load(norms + group * padded + neuron)[:, None])
                by_neuron = s * tl.fma(w, tl.full((1, 1), -2, w.dtype), s)
            score = tl.min(by_point, 0)
            choice = tl.where(score < best, step, choice)
            best = tl.minimum(best, score)
            if slots is not None:
                offer_points(
                    slots + cloud * padded + neuron, ceiling, by_neuron, point, point_mask, 1, index is not None
                )
        origin = choice * BLOCK_K
        choice = origin + BLOCK_K - 1
        for start in range(0, BLOCK_K, BLOCK_K // 4):  # a quarter at a time, to save registers
            rivals = origin[None, :] + start + tl.arange(0, BLOCK_K // 4)[:, None]
            if index is None:
                scores = _squared_distances(coordinates, table + rivals, padded, D)
            else:
                scores = tl.fma(-2 * s, tl.load(columns + rivals), tl.load(norms + group * padded + rivals))
            choice = tl.minimum(choice, tl.min(tl.where(scores == best[None, :], rivals, NOBODY), 0))
        real = tile * BLOCK_N + tl.arange(0, BLOCK_N) < size
        tl.atomic_min(winner + row, pack(best, choice, neuron_mask), mask=real, sem="relaxed")
