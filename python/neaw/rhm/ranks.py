"""How a trainer splits a batch over processes. All ranks draw the same global batch, and each computes its share."""

import torch
import torch.distributed as dist
from torch import Tensor

from neaw import distributed


class Ranks:
    """The default process group if `shared`, else this process alone."""

    def __init__(self, shared: bool = False) -> None:
        self.rank, self.size = (distributed.rank(), distributed.world_size()) if shared else (0, 1)

    def share(self, rows: Tensor) -> Tensor:
        return rows if self.size == 1 else distributed.shard(rows)

    def sum(self, tensors: list[Tensor]) -> list[Tensor]:
        return tensors if self.size == 1 else distributed.sum_over_ranks(tensors)

    def gather(self, mine: Tensor, total: int) -> Tensor:
        """The inverse of `share`, for `total` rows."""
        if self.size == 1:
            return mine
        whole = mine.new_empty(total, *mine.shape[1:])
        parts = whole.tensor_split(self.size)
        # Collectives want equal sizes, and the first share is the longest.
        padded = mine.new_zeros(parts[0].shape)
        padded[: len(mine)] = mine
        received = [torch.empty_like(padded) for _ in parts]
        dist.all_gather(received, padded)
        return torch.cat([rows[: len(part)] for rows, part in zip(received, parts, strict=True)], out=whole)
