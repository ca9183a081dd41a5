"""How a trainer splits a batch over processes. All ranks draw the same global batch, and each computes its share."""

import torch.distributed as dist
from torch import Tensor

from neaw import distributed


class Ranks:
    """The default process group if `shared`, else this process alone."""

    def __init__(self, shared: bool = False) -> None:
        self.size = distributed.world_size() if shared else 1

    def share(self, rows: Tensor) -> Tensor:
        return rows if self.size == 1 else distributed.shard(rows)

    def sum(self, tensors: list[Tensor]) -> list[Tensor]:
        return tensors if self.size == 1 else distributed.sum_over_ranks(tensors)

    def gather(self, mine: Tensor, total: int) -> Tensor:
        """The inverse of `share`, for `total` rows."""
        if self.size == 1:
            return mine
        # A sum with zeros is exact, and unlike all_gather it takes shares of any size.
        whole = mine.new_zeros(total, *mine.shape[1:])
        self.share(whole).copy_(mine)
        dist.all_reduce(whole)
        return whole
