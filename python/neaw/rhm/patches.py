"""A layer's input, held so that equal rows are stored and multiplied once.

The first layer sees at most `v^s` different patches, and the second `v^(s^2)`, however many samples there are.
Weights are `[s, C_in, C_out]`: one matrix for each slot of a patch.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

import neaw_kernels  # noqa: F401  (registers torch.ops.neaw)
from neaw.rhm.hierarchy import tuple_digits, tuple_ids

_NARROW = 16  # with so few outputs, as in a read-out, MKL is 2 to 14 times faster on the transposed operands


class Codes(NamedTuple):
    """Activations `[P, T, C]`, as `table[index]`."""

    table: Tensor
    index: Tensor  # type: ignore[assignment]

    def dense(self) -> Tensor:
        return torch.embedding(self.table, self.index)


class DensePatches:
    """Patches as the rows of a matrix `[N, s * C_in]`."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows

    def dense(self) -> Tensor:
        return self._rows

    def project(self, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        matrix = weight.flatten(0, 1)
        if matrix.shape[1] <= _NARROW:
            matrix = matrix.T.contiguous().T
        return self._rows @ matrix if bias is None else torch.addmm(bias, self._rows, matrix)

    def weight_gradient(self, delta: Tensor, weight: Tensor) -> Tensor:
        product = (delta.T @ self._rows).T if delta.shape[1] <= _NARROW else self._rows.T @ delta
        return product.reshape(weight.shape)

    def input_gradient(self, delta: Tensor, weight: Tensor) -> Tensor:
        return (delta @ weight.flatten(0, 1).T).view(-1, weight.shape[1])


class TablePatches:
    """Patches whose `slots [N, s]` name rows of a small table: products cost as much as the table has rows."""

    def __init__(self, table: Tensor, slots: Tensor) -> None:
        self._table, self._slots = table, slots

    def dense(self) -> Tensor:
        return torch.embedding(self._table, self._slots).flatten(1)

    def project(self, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        arity, size = len(weight), len(self._table)
        parts = torch.bmm(self._table.expand(arity, -1, -1), weight)
        if bias is not None:
            parts[0] += bias
        offsets = torch.arange(0, arity * size, size, device=weight.device)
        return embedding_bag(self._slots + offsets, parts.flatten(0, 1), mode="sum")

    def _by_slot(self, delta: Tensor) -> Tensor:
        """`[s, U, C_out]`: the deltas of the patches that have each row in each slot."""
        size = len(self._table)
        return torch.stack([torch.ops.neaw._sum_rows(delta, slot, size) for slot in self._slots.T.contiguous()])

    def weight_gradient(self, delta: Tensor, weight: Tensor) -> Tensor:
        return torch.bmm(self._table.T.expand(len(weight), -1, -1), self._by_slot(delta))

    def input_gradient(self, delta: Tensor, weight: Tensor) -> Tensor:
        """The gradient at the table's rows."""
        return torch.bmm(self._by_slot(delta), weight.mT).sum(0)


Patches = DensePatches | TablePatches


def cheapest(table: Tensor, slots: Tensor) -> Patches:
    """The patches `table[slots]`, in the form that multiplies faster."""
    patches = TablePatches(table, slots)
    return patches if 2 * len(table) < len(slots) else DensePatches(patches.dense())


def distinct(ids: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """`torch.unique` with its inverse, for ids below `limit`, by counting instead of sorting."""
    seen = torch.bincount(ids.view(-1), minlength=limit) > 0
    return seen.nonzero()[:, 0], (seen.cumsum(0) - 1).take(ids)


class DistinctPatches(NamedTuple):
    """All patches of a data set: sample `p` has at position `t` the patch `table[slots[index[p, t]]]`."""

    table: Tensor
    slots: Tensor
    index: Tensor  # type: ignore[assignment]

    @classmethod
    def of(cls, codes: Codes, arity: int) -> "DistinctPatches":
        tuples, size = codes.index.unflatten(1, (-1, arity)), len(codes.table)
        if size**arity > max(4 * codes.index.numel(), 2**16):  # so many are possible that few would repeat
            index = torch.arange(tuples.numel() // arity, device=tuples.device).view(tuples.shape[:2])
            return cls(codes.table, tuples.flatten(0, 1), index)
        ids, index = distinct(tuple_ids(tuples, size), size**arity)
        return cls(codes.table, tuple_digits(ids, size, arity), index)

    def select(self, numbers: Tensor) -> Patches:
        return cheapest(self.table, self.slots.index_select(0, numbers))
