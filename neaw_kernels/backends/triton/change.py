"""A rule's change, `sum(alpha * (x - gamma * w_k)) / n_c`, and its addition to the weights.

Every sum runs in a fixed order, without float atomics. A gated rule has one term a cloud. The others have one a
point, and read the points sorted by winner: chunks that one neuron fills are summed first, each by its own program,
so a neuron that wins most points holds nothing up.

Tiles are [neurons, terms, columns].
"""

import triton
import triton.language as tl

from neaw_kernels.backends.triton import tiles
from neaw_kernels.backends.triton.launch import kernel, span
from neaw_kernels.backends.triton.pieces import block, cloud_size, report, too_large
from neaw_kernels.rules import Coefficient

CHUNK = tl.constexpr(tiles.CHUNK)
ONE, VALUE = tl.constexpr(int(Coefficient.ONE)), tl.constexpr(int(Coefficient.VALUE))


@triton.jit
def _inputs(
    x: tl.tensor, index: tl.tensor, row: tl.tensor, live: tl.tensor, column: tl.tensor, D: tl.constexpr
) -> tl.tensor:
    """The points `row [neurons, terms]` as dense vectors."""
    if index is None:
        mask = live[:, :, None] & (column < D)[None, None, :]
        vectors = tl.load(x + row[:, :, None] * D + column[None, None, :], mask=mask, other=0)
    else:
        j = tl.load(index + row, mask=live, other=0).to(tl.int32)
        vectors = tl.where(j[:, :, None] == column[None, None, :], tl.load(x + row, mask=live, other=0)[:, :, None], 0)
    return vectors


@triton.jit
def _coefficient(kind: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.where(kind == VALUE, y, (kind == ONE).to(y.dtype))


@triton.jit
def _add_won(
    total: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    w: tl.tensor,
    column: tl.tensor,
    x: tl.tensor,
    index: tl.tensor,
    lengths: tl.tensor,
    output: tl.tensor,
    order: tl.tensor,
    N: tl.tensor,
    alpha: tl.tensor,
    gamma: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:
    """Add the terms of each neuron's points `order[start:stop]`."""
    for offset in span(0, tl.max(stop - start).to(tl.int32), total.shape[1]):
        position = start[:, None] + offset + tl.arange(0, total.shape[1])[None, :]
        live = position < stop[:, None]
        row = tl.load(order + position, mask=live, other=0)
        size = cloud_size(lengths, row // N, N)
        if lengths is not None:
            live &= row % N < size
        y = tl.load(output + row, mask=live, other=0)
        share = tl.where(live, _coefficient(alpha, y) / size.to(y.dtype), 0)
        gap = tl.fma(-_coefficient(gamma, y)[:, :, None], w[:, None, :], _inputs(x, index, row, live, column, D))
        total = tl.fma(share[:, :, None], gap, total)
    return total


@triton.jit
def _first_at_least(ranked: tl.tensor, count: tl.tensor, halvings: tl.tensor, target: tl.tensor) -> tl.tensor:
    low = tl.full(target.shape, 0, tl.int64)
    for bit in span(0, halvings, 1):
        probe = low + (tl.full((), 1, tl.int64) << (halvings - 1 - bit))
        below = (probe <= count) & (tl.load(ranked + tl.minimum(probe, count) - 1) < target)
        low = tl.where(below, probe, low)
    return low


@triton.jit
def _tile(D: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's rows and columns."""
    slabs: tl.constexpr = (D + BLOCK_D - 1) // BLOCK_D
    return block(tl.program_id(0) // slabs, BLOCK_K), tl.program_id(0) % slabs * BLOCK_D + tl.arange(0, BLOCK_D)


@triton.jit
def _deliver(
    total: tl.tensor,
    w: tl.tensor,
    place: tl.tensor,
    mask: tl.tensor,
    target: tl.tensor,
    residual: tl.tensor,
    rate: tl.tensor,
    clouds: tl.tensor,
    fault: tl.tensor,
) -> None:
    """Store the change in `target`; or, with a `rate`, the new weights, and in `residual` what they lost of it."""
    if rate is None:
        tl.store(target + place, total, mask=mask)
    else:
        lr = tl.load(rate).to(tl.float64)
        divisor = tl.load(clouds).to(tl.float64)
        move = total * (lr / tl.maximum(divisor, 1)).to(w.dtype)
        bad = too_large(tl.broadcast_to(lr, w.shape)) | too_large(tl.broadcast_to(divisor, w.shape))
        if residual is not None:
            carried = tl.load(residual + place, mask=mask, other=0)
            bad |= too_large(carried)
            move += carried
        new = w + move
        report(fault, mask & (bad | too_large(new)))
        tl.debug_barrier()  # several threads may hold copies of one entry, and all must have read it
        tl.store(target + place, new, mask=mask)
        if residual is not None:
            tl.store(residual + place, move - (new - w), mask=mask)


@kernel
def change_nearest(
    x: tl.tensor,
    index: tl.tensor,
    lengths: tl.tensor,
    weight: tl.tensor,
    chosen: tl.tensor,
    counts: tl.tensor,
    gate: tl.tensor,
    target: tl.tensor,
    residual: tl.tensor,
    rate: tl.tensor,
    clouds: tl.tensor,
    fault: tl.tensor,
    B: tl.int64,
    N: tl.int32,
    K: tl.int32,
    gamma: tl.int32,
    a: tl.float64,
    b: tl.float64,
    D: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_T: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """The sum over each cloud's nearest point, `chosen`. Without a `gate`, NeAW's follows from `counts`."""
    neuron, column = _tile(D, BLOCK_K, BLOCK_D)
    place = neuron[:, None] * D + column[None, :]
    mask = (neuron < K)[:, None] & (column < D)[None, :]
    w = tl.load(weight + place, mask=mask, other=0)
    decaying = w * (gamma == ONE).to(w.dtype)
    total = tl.full((BLOCK_K, BLOCK_T, BLOCK_D), 0, w.dtype)
    for start in span(0, B, BLOCK_T):
        cloud = (start + tl.arange(0, BLOCK_T)).to(tl.int64)[None, :]
        size = cloud_size(lengths, tl.minimum(cloud, B - 1), N)
        slot = cloud * K + neuron[:, None]
        inside = (cloud < B) & (neuron < K)[:, None]
        point = tl.load(chosen + slot, mask=inside, other=-1)
        live = (point >= 0) & (point < size)
        if gate is None:
            surplus = tl.load(counts + slot, mask=inside, other=0) * K - size
            g = tl.where(surplus < 0, tl.full((), a, w.dtype), tl.where(surplus > 0, -tl.full((), b, w.dtype), 0))
        else:
            g = tl.load(gate + slot, mask=live, other=0)
            report(fault, too_large(g))
        share = tl.where(live, g / size.to(w.dtype), 0)
        gap = _inputs(x, index, cloud * N + point, live, column, D) - decaying[:, None, :]
        total = tl.fma(share[:, :, None], gap, total)
    _deliver(tl.sum(total, 1), w, place, mask, target, residual, rate, clouds, fault)


@kernel
def sum_chunks(
    x: tl.tensor,
    index: tl.tensor,
    lengths: tl.tensor,
    weight: tl.tensor,
    output: tl.tensor,
    ranked: tl.tensor,
    order: tl.tensor,
    partial: tl.tensor,
    chunks: tl.int64,
    N: tl.int32,
    K: tl.int32,
    alpha: tl.int32,
    gamma: tl.int32,
    D: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_T: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """Sum into `partial` each chunk of the sorted winners, `ranked`, that holds a single neuron."""
    chunk, column = _tile(D, BLOCK_K, BLOCK_D)
    start = chunk * CHUNK
    neuron = tl.load(ranked + start, mask=chunk < chunks, other=-1).to(tl.int64)
    whole = (neuron >= 0) & (neuron < K) & (neuron == tl.load(ranked + start + CHUNK - 1, mask=chunk < chunks, other=0))
    mask = whole[:, None] & (column < D)[None, :]
    w = tl.load(weight + neuron[:, None] * D + column[None, :], mask=mask, other=0)
    total = tl.full((BLOCK_K, BLOCK_T, BLOCK_D), 0, w.dtype)
    stop = tl.where(whole, start + CHUNK, start)
    total = _add_won(total, start, stop, w, column, x, index, lengths, output, order, N, alpha, gamma, D)
    tl.store(partial + chunk[:, None] * D + column[None, :], tl.sum(total, 1), mask=mask)


@kernel
def change_won(
    x: tl.tensor,
    index: tl.tensor,
    lengths: tl.tensor,
    weight: tl.tensor,
    output: tl.tensor,
    ranked: tl.tensor,
    order: tl.tensor,
    partial: tl.tensor,
    target: tl.tensor,
    residual: tl.tensor,
    rate: tl.tensor,
    clouds: tl.tensor,
    fault: tl.tensor,
    count: tl.int64,
    halvings: tl.int32,
    N: tl.int32,
    K: tl.int32,
    alpha: tl.int32,
    gamma: tl.int32,
    D: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_T: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """The sum over the points that a neuron won: its whole chunks, and the points before and after them."""
    neuron, column = _tile(D, BLOCK_K, BLOCK_D)
    place = neuron[:, None] * D + column[None, :]
    mask = (neuron < K)[:, None] & (column < D)[None, :]
    w = tl.load(weight + place, mask=mask, other=0)
    bounds = tl.minimum(neuron[:, None] + tl.arange(0, 2)[None, :], K)
    start, stop = tl.split(_first_at_least(ranked, count, halvings, bounds))
    first = (start + CHUNK - 1) // CHUNK
    last = tl.maximum(stop // CHUNK, first)
    total = tl.full((BLOCK_K, BLOCK_T, BLOCK_D), 0, w.dtype)
    for offset in span(0, tl.max(last - first), BLOCK_T):
        chunk = (first[:, None] + offset + tl.arange(0, BLOCK_T)[None, :])[:, :, None]
        filled = (chunk < last[:, None, None]) & mask[:, None, :]
        total += tl.load(partial + chunk * D + column[None, None, :], mask=filled, other=0)
    head = tl.minimum(first * CHUNK, stop)
    total = _add_won(total, start, head, w, column, x, index, lengths, output, order, N, alpha, gamma, D)
    total = _add_won(total, last * CHUNK, stop, w, column, x, index, lengths, output, order, N, alpha, gamma, D)
    _deliver(tl.sum(total, 1), w, place, mask, target, residual, rate, clouds, fault)


@kernel
def add_change(
    change: tl.tensor,
    weight: tl.tensor,
    residual: tl.tensor,
    rate: tl.tensor,
    clouds: tl.tensor,
    fault: tl.tensor,
    entries: tl.int64,
    BLOCK: tl.constexpr,
) -> None:
    place = block(tl.program_id(0), BLOCK)
    mask = place < entries
    total = tl.load(change + place, mask=mask, other=0)
    _deliver(total, tl.load(weight + place, mask=mask, other=0), place, mask, weight, residual, rate, clouds, fault)
