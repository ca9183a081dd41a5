"""The input checks of the three losses, which also bring a batch into the form that they compute on."""

from typing import NamedTuple

import torch
from torch import Tensor

from neaw_kernels.checks import values
from neaw_kernels.checks.arguments import FLOATS, INTEGERS, plain, require, require_shape
from neaw_kernels.structures import compute_dtype

MAX_CELLS = 2**31
"""The most entries that a loss's pair or covariance matrices may have: 8 GiB of float32."""


class Batch(NamedTuple):
    z: Tensor
    """`[T, B, C]`; with `rows`, the table `[U, C]`."""
    rows: Tensor | None
    groups: Tensor | None
    positives: Tensor | None
    positions: int
    samples: int
    stacked: bool
    """Whether the caller's tensors have the dimension `T`."""
    check_finite: bool


def batch(
    z: Tensor,
    parameter: Tensor | None,
    groups: Tensor | None,
    positives: Tensor | None,
    rows: Tensor | None,
    check_finite: bool,
) -> Batch:
    require("z", z, FLOATS, z.device)
    if z.ndim not in ((2, 3) if rows is None else (2,)) or 0 in z.shape:
        expected = "[B, C] or [T, B, C]" if rows is None else "a table [U, C], since rows is given"
        raise ValueError(f"z has shape {list(z.shape)}; expected {expected}, with no size 0")
    if check_finite:
        values.magnitudes("z", z)
    z = plain(z, compute_dtype(z, parameter))
    if rows is None:
        stacked = z.ndim == 3
        z = z if stacked else z[None]
        positions, samples = z.shape[:2]
    else:
        require("rows", rows, INTEGERS, z.device)
        if rows.ndim not in (1, 2) or 0 in rows.shape:
            raise ValueError(f"rows has shape {list(rows.shape)}; expected [B] or [T, B], with no size 0")
        rows, stacked = plain(rows, torch.int64), rows.ndim == 2
        if check_finite:
            values.integers("rows", rows, 0, len(z) - 1)
        rows = rows if stacked else rows[None]
        positions, samples = rows.shape
        fits("table rows", positions, len(z))
    if samples < 2:
        raise ValueError("the batch has one sample; a loss that compares samples needs at least two")

    if (groups is None) == (positives is None):
        raise ValueError("give either groups or positives, to say which samples are the same thing")
    if groups is not None:
        require("groups", groups, INTEGERS, z.device)
        require_shape("groups", groups, (samples,))
    checked = Batch(z, rows, groups, None, positions, samples, stacked, check_finite)
    return checked if positives is None else checked._replace(positives=pairs("positives", positives, checked))


def pairs(name: str, pairs: Tensor, batch: Batch) -> Tensor:
    require(name, pairs, INTEGERS, batch.z.device)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"{name} has shape {list(pairs.shape)}; expected [M, 2], two sample numbers for each pair")
    pairs = plain(pairs, torch.int64)
    if batch.check_finite:
        values.integers(name, pairs, 0, batch.samples - 1)
        alone = (pairs[:, 0] == pairs[:, 1]).nonzero()
        if len(alone):
            raise ValueError(f"{name}[{int(alone[0])}] pairs a sample with itself")
    return pairs


def parameter(name: str, tensor: Tensor, batch: Batch, width: int) -> Tensor:
    """A matrix `[C, width]` for each position, as `[T, C, width]`."""
    require(name, tensor, FLOATS, batch.z.device)
    shape = (batch.positions, batch.z.shape[-1], width)
    require_shape(name, tensor, shape if batch.stacked else shape[1:])
    if batch.check_finite:
        values.magnitudes(name, tensor)
    return plain(tensor, batch.z.dtype).view(shape)


def number(name: str, value: float, low: float) -> None:
    if not low <= value <= values.LIMIT:
        raise ValueError(f"{name} is {value}; it must be from {low:g} to {values.LIMIT:g}")


def fits(what: str, positions: int, size: int) -> None:
    if positions * size * size > MAX_CELLS:
        raise ValueError(
            f"{size} {what} at {positions} positions need {positions * size * size} pair entries; "
            f"the limit is {MAX_CELLS}"
        )


def result(loss: Tensor, batch: Batch) -> None:
    if batch.check_finite and not loss.isfinite():
        raise ValueError(f"the loss overflows {loss.dtype}; scale z down, or pass it as float64")
