# mypy: allow-untyped-defs
"""The stages in Triton. `backend.Stages` says what each computes.

Each program owns its rows and sums them in a fixed order. Coefficients come in a tensor, since Triton would round a
Python float to float32.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from neaw_kernels.backends.device import on_device_of
from neaw_kernels.losses.sameness import Groups

ROWS, COLUMNS = 8, 256
"""The tile that a program works on at a time."""


@triton.jit
def _row_tile(rows, size, ROWS: tl.constexpr):
    """This program's rows among all positions' `rows`, their number within a position, and which exist."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    return row, row % size, row < rows


@triton.jit
def hinge_kernel(scores, ids, coefficients, parts, rows, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row, i, real = _row_tile(rows, size, ROWS)
    pull, push_other, push_same = tl.load(coefficients), tl.load(coefficients + 1), tl.load(coefficients + 2)
    own = tl.load(ids + i)
    loss = tl.zeros([ROWS, COLUMNS], scores.dtype.element_ty)
    start = 0
    while start < size:
        j = start + tl.arange(0, COLUMNS)
        place, inside = scores + row[:, None] * size + j[None, :], real[:, None] & (j < size)[None, :]
        u = tl.load(place, inside, 0.0)
        same = own[:, None] == tl.load(ids + j, j < size, -1)[None, :]
        pair = inside & (i[:, None] != j[None, :])
        down = tl.where(pair & same & (u < 1), pull, 0.0)
        up = tl.where(pair & (u > -1), tl.where(same, push_same, push_other), 0.0)
        loss += down * (1 - u) + up * (1 + u)
        tl.store(place, up - down, inside)
        start += COLUMNS
    tl.store(parts + row, tl.sum(loss, 1), real)


@triton.jit
def softmax_kernel(scores, anchors, ids, coefficients, parts, rows, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row, i, real = _row_tile(rows, size, ROWS)
    pull, own, anchor = tl.load(coefficients), tl.load(ids + i), tl.load(anchors + i)
    # Finite, so that a tile with no rival rescales the running total by 1 and not by NaN.
    peak = tl.full([ROWS], -1e30, scores.dtype.element_ty)
    total, paired = tl.zeros_like(peak), tl.zeros_like(peak)
    start = 0
    while start < size:
        j = start + tl.arange(0, COLUMNS)
        rival = (j < size)[None, :] & (i[:, None] != j[None, :])
        s = tl.load(scores + row[:, None] * size + j[None, :], real[:, None] & rival, 0.0)
        paired += tl.sum(tl.where(own[:, None] == tl.load(ids + j, j < size, -1)[None, :], s, 0.0), 1)
        s = tl.where(rival, s, float("-inf"))
        higher = tl.maximum(peak, tl.max(s, 1))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(s - higher[:, None]), 1)
        peak = higher
        start += COLUMNS
    tl.store(parts + row, anchor * (peak + tl.log(total)) - pull * paired, real)
    tl.debug_barrier()  # another thread may hold an entry in the second sweep
    start = 0
    while start < size:
        j = start + tl.arange(0, COLUMNS)
        place, inside = scores + row[:, None] * size + j[None, :], real[:, None] & (j < size)[None, :]
        rival = i[:, None] != j[None, :]
        odds = tl.exp(tl.load(place, inside & rival, float("-inf")) - peak[:, None])
        same = rival & (own[:, None] == tl.load(ids + j, j < size, -1)[None, :])
        tl.store(place, odds * (anchor / total)[:, None] - tl.where(same, pull, 0.0), inside)
        start += COLUMNS


@triton.jit
def center_kernel(
    z,
    mean,
    members,
    ends,
    coefficients,
    centered,
    grad,
    parts,
    samples,
    channels,
    groups,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """One program takes some channels of one group at one position."""
    task, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(channels, COLUMNS)
    t, g, f = task // blocks // groups, task // blocks % groups, task % blocks * COLUMNS + tl.arange(0, COLUMNS)
    first, end = tl.load(ends + g - 1, g > 0, 0), tl.load(ends + g)
    middle = tl.load(mean + t * channels + f, f < channels, 0.0)
    total = tl.zeros_like(middle)
    start = first
    while start < end:
        k = start + tl.arange(0, ROWS)
        place = (t * samples + tl.load(members + k, k < end, 0))[:, None] * channels + f[None, :]
        inside = (k < end)[:, None] & (f < channels)[None, :]
        a = tl.where(inside, tl.load(z + place, inside, 0.0) - middle[None, :], 0.0)
        tl.store(centered + place, a, inside)
        total += tl.sum(a, 0)
        start += ROWS
    size = (end - first).to(middle.dtype)
    slope, squares = 4 * tl.load(coefficients) * size, tl.zeros_like(middle)
    start = first
    while start < end:
        k = start + tl.arange(0, ROWS)
        place = (t * samples + tl.load(members + k, k < end, 0))[:, None] * channels + f[None, :]
        inside = (k < end)[:, None] & (f < channels)[None, :]
        gap = tl.where(inside, tl.load(z + place, inside, 0.0) - middle[None, :] - (total / size)[None, :], 0.0)
        tl.store(grad + place, gap * slope, inside)
        squares += tl.sum(gap * gap, 0)
        start += ROWS
    tl.store(parts + task, tl.sum(squares, 0) * slope / 2)


@triton.jit
def decorrelate_kernel(products, coefficients, parts, rows, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row, f, real = _row_tile(rows, size, ROWS)
    scale, spread = tl.load(coefficients), tl.load(coefficients + 1)
    decorrelation, eps = tl.load(coefficients + 2), tl.load(coefficients + 3)
    variance = tl.load(products + row * size + f, real, 1.0) * scale + eps
    tl.debug_barrier()  # every thread has read the diagonal before one overwrites it
    squares = tl.zeros([ROWS, COLUMNS], products.dtype.element_ty)
    start = 0
    while start < size:
        g = start + tl.arange(0, COLUMNS)
        place, inside = products + row[:, None] * size + g[None, :], real[:, None] & (g < size)[None, :]
        between = f[:, None] != g[None, :]
        covariance = tl.load(place, inside & between, 0.0) * scale
        squares += covariance * covariance
        slope = tl.where(between, 4 * decorrelation * covariance, (-2 * spread / variance)[:, None])
        tl.store(place, slope * scale, inside)
        start += COLUMNS
    tl.store(parts + row, decorrelation * tl.sum(squares, 1) - spread * tl.log(variance), real)


@triton.jit
def variance_kernel(grad, centered, coefficients, parts, samples, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """One program takes some channels at one position."""
    task, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(channels, COLUMNS)
    t, f = task // blocks, task % blocks * COLUMNS + tl.arange(0, COLUMNS)
    scale, spread = tl.load(coefficients), tl.load(coefficients + 1)
    decorrelation, eps = tl.load(coefficients + 2), tl.load(coefficients + 3)
    squares = tl.zeros([ROWS, COLUMNS], grad.dtype.element_ty)
    start = 0
    while start < samples:
        i = start + tl.arange(0, ROWS)
        inside = (i < samples)[:, None] & (f < channels)[None, :]
        a = tl.load(centered + (t * samples + i)[:, None] * channels + f[None, :], inside, 0.0)
        squares += a * a
        start += ROWS
    variance = tl.sum(squares, 0) * scale
    tl.store(
        parts + t * channels + f, -spread * tl.log(variance + eps) - decorrelation * variance * variance, f < channels
    )
    slope = -2 * scale * (spread / (variance + eps) + 2 * decorrelation * variance)
    start = 0
    while start < samples:
        i = start + tl.arange(0, ROWS)
        place = (t * samples + i)[:, None] * channels + f[None, :]
        inside = (i < samples)[:, None] & (f < channels)[None, :]
        added = tl.load(centered + place, inside, 0.0) * slope[None, :]
        tl.store(grad + place, tl.load(grad + place, inside, 0.0) + added, inside)
        start += ROWS


def _launch(kernel: triton.JITFunction, programs: int, first: Tensor, *args: Tensor | int) -> None:
    with on_device_of(first):
        kernel[(programs,)](first, *args, ROWS=ROWS, COLUMNS=COLUMNS)


def _by_rows(kernel: triton.JITFunction, square: Tensor, *inputs: Tensor) -> Tensor:
    parts = square.new_empty(square.shape[:2])
    _launch(kernel, triton.cdiv(parts.numel(), ROWS), square, *inputs, parts, parts.numel(), square.shape[1])
    return parts


def hinge_(scores: Tensor, ids: Tensor, pull: float, push_other: float, push_same: float) -> Tensor:
    return _by_rows(hinge_kernel, scores, ids, scores.new_tensor([pull, push_other, push_same]))


def softmax_(scores: Tensor, anchors: Tensor, ids: Tensor, pull: float) -> Tensor:
    return _by_rows(softmax_kernel, scores, anchors, ids, scores.new_tensor([pull]))


def center(z: Tensor, mean: Tensor, groups: Groups, pull: float) -> tuple[Tensor, Tensor, Tensor]:
    positions, samples, channels = z.shape
    centered, grad = torch.empty_like(z), torch.empty_like(z)
    parts = z.new_empty(positions * len(groups.ends) * triton.cdiv(channels, COLUMNS))
    tensors = (z, mean, groups.members, groups.ends, z.new_tensor([pull]), centered, grad, parts)
    _launch(center_kernel, len(parts), *tensors, samples, channels, len(groups.ends))
    return centered, grad, parts


def decorrelate_(products: Tensor, scale: float, spread: float, decorrelation: float, eps: float) -> Tensor:
    return _by_rows(decorrelate_kernel, products, products.new_tensor([scale, spread, decorrelation, eps]))


def variance_terms_(
    grad: Tensor, centered: Tensor, scale: float, spread: float, decorrelation: float, eps: float
) -> Tensor:
    positions, samples, channels = grad.shape
    parts, coefficients = grad.new_empty(positions, channels), grad.new_tensor([scale, spread, decorrelation, eps])
    _launch(
        variance_kernel,
        positions * triton.cdiv(channels, COLUMNS),
        grad,
        centered,
        coefficients,
        parts,
        samples,
        channels,
    )
    return parts


def plus_transpose(square: Tensor) -> Tensor:
    return torch.add(square, square.mT, out=torch.empty_like(square))


def symmetric_product(left: Tensor, right: Tensor) -> Tensor:
    return plus_transpose(torch.bmm(left, right)).mul_(0.5)
