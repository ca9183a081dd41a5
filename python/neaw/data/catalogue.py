"""What a data set holds, before any of its clouds is read."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

import numpy as np

from neaw.data.columns import PointTable
from neaw.data.dataset import UNLABELLED
from neaw.data.files import File
from neaw.data.mesh import Mesh


@dataclass(frozen=True)
class Stack:
    """`count` clouds from one array, which `read` yields in turn. `key` changes whenever they may have."""

    name: str
    count: int
    key: bytes
    read: Callable[[], Generator[PointTable | Mesh, None, None]]


Item = File | Stack


def cloud_count(item: Item) -> int:
    return item.count if isinstance(item, Stack) else 1


@dataclass
class Listing:
    """A split's files and stacks, and a label for each of their clouds."""

    items: list[Item] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)

    def add(self, items: Sequence[Item], labels: np.ndarray | int = UNLABELLED) -> None:
        self.items += items
        self.labels += np.broadcast_to(labels, sum(map(cloud_count, items))).tolist()


@dataclass
class Catalogue:
    class_names: list[str] = field(default_factory=list)
    train: Listing = field(default_factory=Listing)
    test: Listing = field(default_factory=Listing)
    notes: list[str] = field(default_factory=list)
    points: int | None = None  # The number of points that suits this data, if the user names none.
