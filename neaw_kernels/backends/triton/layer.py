"""The launches that make one layer's outputs, and those that make its change."""

from typing import NamedTuple

import torch
from torch import Tensor

from neaw_kernels.backends.triton import tiles
from neaw_kernels.backends.triton.change import change_nearest, change_won, sum_chunks
from neaw_kernels.backends.triton.direct import prepare_direct, sweep_direct
from neaw_kernels.backends.triton.finish import finish
from neaw_kernels.backends.triton.keys import index_mask
from neaw_kernels.backends.triton.launch import launch
from neaw_kernels.backends.triton.matrix import prepare_matrix, sweep_matrix
from neaw_kernels.backends.triton.tiles import cdiv
from neaw_kernels.rules import Rule
from neaw_kernels.structures import Points


class Outputs(NamedTuple):
    """`WTAOutput` and the features. The kernels skip the work for those that are None."""

    winner: Tensor
    value: Tensor
    winner_dist: Tensor | None
    counts: Tensor | None
    nearest: Tensor | None
    nearest_dist: Tensor | None
    features: Tensor | None = None


class Destination(NamedTuple):
    """Where a change goes: into `target` as it is or, with a `rate`, added to the weight `target`."""

    target: Tensor
    residual: Tensor | None = None
    rate: Tensor | None = None
    clouds: Tensor | None = None


def assign(points: Points, weight: Tensor, out: Outputs, fault: Tensor) -> None:
    """Fill `out` in three launches: prepare the weights, sweep all pairs, and finish the chosen ones."""
    x, index, lengths, _ = points
    (B, N), (K, D) = x.shape[:2], weight.shape[-2:]
    gpu, double, per_cloud = tiles.gpu(x.device), x.dtype is torch.float64, int(weight.ndim == 3)
    wide = index is None and D > tiles.MAX_DIRECT
    sweep = tiles.matrix(gpu, D, double) if wide else tiles.direct(gpu, index is not None, double)
    point_tiles, neuron_tiles = cdiv(N, sweep.points), cdiv(K, sweep.neurons)
    per_program = tiles.neuron_tiles_per_program(gpu, sweep, B * point_tiles, neuron_tiles)
    sweepers = B * point_tiles * cdiv(neuron_tiles, per_program)
    padded, groups = neuron_tiles * sweep.neurons, B if per_cloud else 1
    rows, masks = groups * padded, (index_mask(N, double), index_mask(K, double))
    slots = None if out.nearest is None else out.nearest.new_empty(B * padded)
    resetting = (out.winner, slots, out.counts, out.features, fault, B * N, B * K, B * padded)
    resetters = cdiv(B * max(N, padded), tiles.CLEARED)
    sweeping = (out.winner, slots, N, point_tiles, neuron_tiles, per_program, per_cloud, *masks, D)
    options = {"num_warps": sweep.warps, "num_stages": sweep.stages}

    parts = None
    if wide:
        width = cdiv(D, sweep.inputs) * sweep.inputs
        high = x.new_empty((rows, width), dtype=torch.float64 if double else torch.float16)
        low, factors = (None, None) if double else (torch.empty_like(high), x.new_empty(rows))
        centres = weight.mean(-2, dtype=torch.float64).to(x.dtype)  # far neurons may cancel
        prepared = (centres, high, low, x.new_empty(rows), factors)
        block = sweep.neurons if gpu.interpreted else 16
        sizes = (K, padded // block, rows // block, D, width, block, sweep.inputs)
        launch(prepare_matrix, max(resetters, rows // block), weight, *prepared, *resetting, *sizes)
        launch(sweep_matrix, sweepers, x, lengths, *prepared, *sweeping, width, *sweep[:3], **options)
    else:
        table, norms = x.new_empty(rows * D), None
        if index is not None:
            norms, parts = x.new_empty(rows), x.new_empty(2 * rows, dtype=torch.float64)
        tile = tiles.rows(gpu, D, 1024)
        preparers = max(resetters, cdiv(rows, tile.rows))
        launch(prepare_direct, preparers, weight, table, norms, parts, *resetting, rows, K, padded, D, *tile)
        launch(sweep_direct, sweepers, x, index, lengths, table, norms, *sweeping, *sweep[:2], **options)

    tile = tiles.rows(gpu, D if index is None else 1)
    by_point, by_neuron = cdiv(B * N, tile.rows), 0 if out.nearest is None else cdiv(B * K, tile.rows)
    finishing = (B * N, B * K, by_point, N, K, padded, per_cloud, *masks, D, *tile)
    launch(finish, by_point + by_neuron, x, index, lengths, weight, parts, slots, *out, fault, *finishing)


def change(
    points: Points, weight: Tensor, out: Outputs, rule: Rule, gate: Tensor | None, to: Destination, fault: Tensor
) -> None:
    """Deliver the change from at least one point, padding included."""
    inputs, (B, N), (K, D) = (*points[:3], weight), points.x.shape[:2], weight.shape
    tile = neurons, _, columns = tiles.sums(tiles.gpu(weight.device), D)
    slabs = cdiv(D, columns)
    programs = cdiv(K, neurons) * slabs
    if rule.gated:
        gating = (out.nearest, out.counts if gate is None else None, gate)
        numbers = (B, N, K, int(rule.gamma), float(rule.a), float(rule.b))
        launch(change_nearest, programs, *inputs, *gating, *to, fault, *numbers, D, *tile)
        return
    # A radix sort takes one pass for each byte of its keys.
    ranked, order = out.winner.view(-1).to(torch.int16 if K < 2**15 else torch.int32).sort(stable=True)
    chunks = B * N // tiles.CHUNK
    sorted_points = (out.value, ranked, order, weight.new_empty((max(chunks, 1), D)))
    sizes = (N, K, int(rule.alpha), int(rule.gamma), D, *tile)
    launch(sum_chunks, cdiv(chunks, neurons) * slabs, *inputs, *sorted_points, chunks, *sizes)
    launch(change_won, programs, *inputs, *sorted_points, *to, fault, B * N, (B * N).bit_length(), *sizes)
