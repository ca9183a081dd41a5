"""The little of `torch.distributed` that the trainers need. Everything here also works in a lone process."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist


def is_distributed() -> bool:
    """Whether this process belongs to a process group."""
    return dist.is_available() and dist.is_initialized()


def rank(group: "dist.ProcessGroup | None" = None) -> int:
    return dist.get_rank(group) if is_distributed() else 0


def world_size(group: "dist.ProcessGroup | None" = None) -> int:
    return dist.get_world_size(group) if is_distributed() else 1


def resolve_device(name: str | torch.device | None = None) -> torch.device:
    """The device to work on: a GPU by default where there is one, and under torchrun this rank's own."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise ValueError(f"device {name!r} is not supported; use cpu, cuda or cuda:N")
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise ValueError(f"device cuda:{index} is not available: torch sees {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", index)


@contextmanager
def process_group(device: str | torch.device = "cpu") -> Iterator[None]:
    """Join torchrun's process group for the block: NCCL for a GPU, else gloo.

    Does nothing outside torchrun, or where the caller has made a group already.
    """
    if is_distributed() or "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    device = resolve_device(device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def shard(items: torch.Tensor, group: "dist.ProcessGroup | None" = None) -> torch.Tensor:
    """This rank's contiguous share of the rows of `items`. Shares differ by at most one row, and may be empty."""
    return items.tensor_split(world_size(group))[rank(group)]


def sum_over_ranks(tensors: Sequence[torch.Tensor], group: "dist.ProcessGroup | None" = None) -> list[torch.Tensor]:
    """Each tensor summed over the ranks, with one exchange for all. They travel in their promoted dtype."""
    if world_size(group) == 1:
        return list(tensors)
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    dist.all_reduce(flat, group=group)
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).to(tensor.dtype) for part, tensor in zip(parts, tensors, strict=True)]


def copy_from_first_rank(tensors: Sequence[torch.Tensor], group: "dist.ProcessGroup | None" = None) -> None:
    """Overwrite each tensor with the one that the group's first rank holds."""
    if world_size(group) > 1:
        for tensor in tensors:
            dist.broadcast(tensor.detach(), group=group, group_src=0)


def sum_or_fail(
    compute: Callable[[], Sequence[torch.Tensor]],
    like: Sequence[torch.Tensor],
    group: "dist.ProcessGroup | None" = None,
) -> list[torch.Tensor]:
    """The tensors that `compute` returns, summed over the ranks. If it raises on one rank, this raises on all.

    So no rank waits for a peer that met bad input. `like` gives the shapes and dtypes that a failed rank sends.
    """
    failed = like[0].new_zeros(())
    try:
        tensors = compute()
    except Exception:
        sum_over_ranks([*map(torch.zeros_like, like), failed + 1], group)
        raise
    *sums, failures = sum_over_ranks(
        [*(tensor.to(model.dtype) for tensor, model in zip(tensors, like, strict=True)), failed], group
    )
    if failures:
        raise ValueError(f"stopped because {int(failures)} other rank(s) met an error; their output names the cause")
    return sums


@contextmanager
def fail_together() -> Iterator[None]:
    """All ranks meet at the end of the block, and if it raised on one, it raises on all. For set-up, not for steps."""
    try:
        yield
    except Exception as error:
        _from_every_rank(str(error))
        raise
    for other, message in enumerate(_from_every_rank(None)):
        if message is not None:
            raise ValueError(f"rank {other} stopped: {message}")


def require_equal_on_ranks(value: Any, name: str) -> None:
    """Raise on every rank unless all hold the same `value`."""
    first, *others = _from_every_rank(value)
    for other, theirs in enumerate(others, start=1):
        if theirs != first:
            raise ValueError(f"ranks 0 and {other} differ in their {name}; every rank needs the same")


def _from_every_rank(value: Any) -> list[Any]:
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values
