"""From the sweep's keys to a layer's outputs. Values and distances come from the chosen pairs, not from scores."""

import triton
import triton.language as tl

from neaw_kernels.backends.triton.keys import unpack_index
from neaw_kernels.backends.triton.launch import kernel
from neaw_kernels.backends.triton.pieces import block, cloud_size, column_of, report, too_large


@triton.jit
def _pairs(
    x: tl.tensor,
    index: tl.tensor,
    row: tl.tensor,
    w_rows: tl.tensor,
    parts: tl.tensor,
    parts_row: tl.tensor,
    real: tl.tensor,
    fault: tl.tensor,
    D: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Each pair's product and distance; 0 where it is not real."""
    if index is None:
        products = tl.full((row.shape[0], BLOCK_D), 0, x.dtype.element_ty)
        squares = tl.full((row.shape[0], BLOCK_D), 0, x.dtype.element_ty)
        bad = tl.full((row.shape[0], BLOCK_D), 0, tl.int1)
        for start in range(0, D, BLOCK_D):
            column = start + tl.arange(0, BLOCK_D)[None, :]
            mask = real[:, None] & (column < D)
            point = tl.load(x + row[:, None] * D + column, mask=mask, other=0)
            w = tl.load(w_rows[:, None] + column, mask=mask, other=0)
            products = tl.fma(point, w, products)
            squares = tl.fma(point - w, point - w, squares)
            bad |= too_large(point)
        product = tl.sum(products, 1)
        square = tl.sum(squares, 1).to(tl.float64)
    else:
        s = tl.load(x + row, mask=real, other=0)
        j = tl.load(index + row, mask=real, other=0)
        w = tl.load(w_rows + column_of(j, D), mask=real, other=0)
        bad = too_large(s) | (j < 0) | (j >= D)
        product = s * w
        wide = w.to(tl.float64)
        peak = tl.load(parts + 2 * parts_row, mask=real, other=0)
        rest = tl.load(parts + 2 * parts_row + 1, mask=real, other=0)
        gap = s.to(tl.float64) - wide
        square = gap * gap + (peak - wide * wide + rest)
    report(fault, bad)
    return product, tl.sqrt(square).to(product.dtype)  # Triton's float32 root is approximate


@kernel
def finish(
    x: tl.tensor,
    index: tl.tensor,
    lengths: tl.tensor,
    weight: tl.tensor,
    parts: tl.tensor,
    slots: tl.tensor,
    winner: tl.tensor,
    value: tl.tensor,
    winner_dist: tl.tensor,
    counts: tl.tensor,
    nearest: tl.tensor,
    nearest_dist: tl.tensor,
    features: tl.tensor,
    fault: tl.tensor,
    point_total: tl.int64,
    neuron_total: tl.int64,
    point_programs: tl.int32,
    N: tl.int32,
    K: tl.int32,
    padded: tl.int32,
    per_cloud: tl.int32,
    point_mask: tl.int32,
    neuron_mask: tl.int32,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """The first programs take the points and the others the neurons. Outputs that are None are left out."""
    if tl.program_id(0) < point_programs:
        row = block(tl.program_id(0), BLOCK)
        inside = row < point_total
        cloud = tl.minimum(row, point_total - 1) // N
        real = inside & (row - cloud * N < cloud_size(lengths, cloud, N))
        if lengths is not None:
            report(fault, tl.load(lengths + cloud) != cloud_size(lengths, cloud, N))
        neuron = unpack_index(tl.load(winner + row, mask=real, other=0), neuron_mask, K)
        group = cloud * per_cloud
        w_rows = weight + (group * K + neuron) * D
        product, distance = _pairs(x, index, row, w_rows, parts, group * padded + neuron, real, fault, D, BLOCK_D)
        y = tl.where(product <= 0, 0, product)
        tl.store(winner + row, tl.where(real, neuron, -1), mask=inside)
        tl.store(value + row, y, mask=inside)
        if winner_dist is not None:
            tl.store(winner_dist + row, distance, mask=inside)
        if counts is not None:
            tl.atomic_add(counts + cloud * K + neuron, 1, mask=real, sem="relaxed")
        if features is not None:  # positive floats order as their bits do
            bits: tl.constexpr = tl.int64 if y.dtype == tl.float64 else tl.int32
            peaks = features.to(tl.pointer_type(bits)) + cloud * K + neuron
            tl.atomic_max(peaks, y.to(bits, bitcast=True), mask=real & (y > 0), sem="relaxed")
    elif nearest is not None:
        entry = block(tl.program_id(0) - point_programs, BLOCK)
        inside = entry < neuron_total
        cloud = tl.minimum(entry, neuron_total - 1) // K
        size = cloud_size(lengths, cloud, N)
        real = inside & (size > 0)
        neuron = entry - cloud * K
        point = unpack_index(tl.load(slots + cloud * padded + neuron, mask=real, other=0), point_mask, size)
        tl.store(nearest + entry, point, mask=inside)
        if nearest_dist is not None:
            group = cloud * per_cloud
            w_rows = weight + (group * K + neuron) * D
            row = cloud * N + point
            _, distance = _pairs(x, index, row, w_rows, parts, group * padded + neuron, real, fault, D, BLOCK_D)
            tl.store(nearest_dist + entry, tl.where(real, distance, float("inf")), mask=inside)
