"""Codewords of a hierarchy as a torch Dataset, and its split into training and test sets."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor
from torch.utils.data import Dataset

from neaw.rhm.hierarchy import Hierarchy


class RHMDataset(Dataset[tuple[Tensor, Tensor]]):
    """An item is a codeword, `d` feature numbers, and its object."""

    def __init__(self, hierarchy: Hierarchy, codewords: Tensor, objects: Tensor) -> None:
        self.hierarchy, self.codewords, self.objects = hierarchy, codewords, objects

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, index: int | slice | Tensor) -> tuple[Tensor, Tensor]:
        return self.codewords[index], self.objects[index]

    @cached_property
    def _members(self) -> tuple[Tensor, Tensor, Tensor]:
        """The samples sorted by object, and each object's start and size among them."""
        sizes = torch.bincount(self.objects, minlength=self.hierarchy.shape.classes)
        return self.objects.argsort(stable=True), sizes.cumsum(0) - sizes, sizes

    @property
    def present_objects(self) -> Tensor:
        """The objects that have a sample."""
        return self._members[2].nonzero()[:, 0]

    def samples_of(self, objects: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """The number of a random sample of each of `objects`."""
        order, starts, sizes = self._members
        return order[starts[objects] + torch.randint(2**62, objects.shape, generator=generator) % sizes[objects]]

    def partners(self, samples: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """For each sample number, that of another sample of the same object; itself only if there is none."""
        order, starts, sizes = self._members
        start, size = starts[self.objects[samples]], sizes[self.objects[samples]]
        other = order[start + torch.randint(2**62, samples.shape, generator=generator) % (size - 1).clamp(min=1)]
        return torch.where(other == samples, order[start + size - 1], other)

    def batches(self, objects: Tensor, generator: torch.Generator | None = None) -> Iterator[Tensor]:
        """`samples_of(objects)`, without end."""
        while True:
            yield from self.samples_of(objects.expand(32, -1), generator)


def train_test_split(
    hierarchy: Hierarchy, train_size: int, test_size: int = 5000, seed: int = 0, overlap: bool = False
) -> tuple[RHMDataset, RHMDataset]:
    """Distinct training codewords, and up to `test_size` others.

    With `overlap` the test set is drawn on its own, so it can hold training codewords, and P can reach P_max.
    """
    total = hierarchy.shape.codewords
    if train_size < 1 or test_size < 1:
        raise ValueError(f"train_size is {train_size} and test_size {test_size}; both must be at least 1")
    if overlap:
        train, test = hierarchy.draw(train_size, seed), hierarchy.draw(min(test_size, total), seed + 1)
        return RHMDataset(hierarchy, *train), RHMDataset(hierarchy, *test)
    if train_size >= total:
        raise ValueError(f"train_size P = {train_size} leaves no test set: it must be below P_max = {total}")
    both = RHMDataset(hierarchy, *hierarchy.draw(min(train_size + test_size, total), seed))
    return RHMDataset(hierarchy, *both[:train_size]), RHMDataset(hierarchy, *both[train_size:])
