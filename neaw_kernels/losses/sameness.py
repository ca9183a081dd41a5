"""Which samples of a batch are the same thing: group ids or explicit pairs, and what the losses derive from them.

Shape letters: `T` positions, `B` samples, `C` channels, `U` rows of a table, `M` pairs.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from neaw_kernels import gradients  # noqa: F401  (registers _sum_rows)


class Groups(NamedTuple):
    ids: Tensor
    """`[B]`, renumbered from 0 without gaps."""
    partners: Tensor
    """`[B]`: how many other samples each one's group has."""
    members: Tensor
    """`[B]`: the samples, group after group."""
    ends: Tensor
    """Where each group ends in `members`."""
    same_pairs: int
    """Ordered pairs of two samples from one group."""
    other_pairs: int
    """Ordered pairs of samples from two groups."""


class PairCounts(NamedTuple):
    """A batch whose samples are rows of a small table, reduced to counts. The losses depend on nothing else."""

    samples: Tensor
    """`[T, U]`: how many samples are each row."""
    positive: Tensor
    """`[T, U, U]`: the share of a position's positive pairs that join two rows."""
    negative: Tensor | None


def count_groups(groups: Tensor) -> Groups:
    # Balanced batches bring the same ids at every step, and counting them costs as much as a small loss.
    return _count_groups(groups.cpu().numpy().tobytes(), groups.dtype, groups.device)


@lru_cache(maxsize=8)
def _count_groups(content: bytes, dtype: torch.dtype, device: torch.device) -> Groups:
    _, ids, sizes = torch.frombuffer(bytearray(content), dtype=dtype).unique(return_inverse=True, return_counts=True)
    squares = int(sizes.dot(sizes))
    tensors = ids, sizes[ids] - 1, ids.argsort(stable=True), sizes.cumsum(0)
    ids, partners, members, ends = (tensor.to(device) for tensor in tensors)
    return Groups(ids, partners, members, ends, squares - len(ids), len(ids) ** 2 - squares)


def share(pairs: int) -> float:
    """One pair's weight in a mean over `pairs` of them; a mean over none is 0."""
    return 1 / pairs if pairs else 0.0


def sum_by_sample(values: Tensor, sample: Tensor, samples: int) -> Tensor:
    """`[T, B, C]`: each of `values [T, M, C]` added to its `sample [M]`, in the same order on every run."""
    target = sample + torch.arange(0, len(values) * samples, samples, device=sample.device)[:, None]
    sums = torch.ops.neaw._sum_rows(values.flatten(0, 1), target.view(-1), len(values) * samples)
    return sums.unflatten(0, (-1, samples))


def _tally(first: Tensor, second: Tensor, shape: tuple[int, int], dtype: torch.dtype) -> Tensor:
    """`[T, *shape]`: how often each `(first, second)` occurs at each position."""
    positions, cells = len(second), shape[0] * shape[1]
    cell = second.add(first, alpha=shape[1]) + torch.arange(0, positions * cells, cells, device=second.device)[:, None]
    return torch.bincount(cell.view(-1), minlength=positions * cells).view(positions, *shape).to(dtype)


def count_pairs(
    table: Tensor,
    rows: Tensor,
    groups: Tensor | None,
    positives: Tensor | None,
    negatives: Tensor | None = None,
    *,
    negative: bool = False,
    random_negatives: bool = False,
) -> PairCounts:
    size, rows = len(table), rows.contiguous()
    if groups is None:

        def shares(pairs: Tensor | None) -> Tensor:
            assert pairs is not None
            first, second = (rows.index_select(1, side) for side in pairs.unbind(1))
            return _tally(first, second, (size, size), table.dtype).mul_(share(len(pairs)))

        samples = _tally(rows.new_zeros(()), rows, (1, size), table.dtype)[:, 0]
        return PairCounts(samples, shares(positives), shares(negatives) if negative else None)

    ids, _, _, ends, same_pairs, other_pairs = count_groups(groups)
    by_group = _tally(ids, rows, (len(ends), size), table.dtype)
    samples = by_group.sum(1)
    same = torch.bmm(by_group.mT, by_group)
    apart = None
    if negative:
        apart = samples[:, :, None] * samples[:, None, :]
        if random_negatives:
            apart.diagonal(dim1=1, dim2=2).sub_(samples)
            apart.mul_(share(same_pairs + other_pairs))
        else:
            apart.sub_(same).mul_(share(other_pairs))
    same.diagonal(dim1=1, dim2=2).sub_(samples)  # no sample pairs with itself
    return PairCounts(samples, same.mul_(share(same_pairs)), apart)
