"""What a cell of the matrix is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Call = Callable[[], Any]


def maybe_compiled(function: Callable[..., Any], compiled: bool) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False) if compiled else function


@dataclass(frozen=True)
class Job:
    """One job on one input, in each contender's way. Contenders that update weights have their own copies."""

    ours: Call
    plain: Callable[[bool], Call] | None = None
    """Sets the plain PyTorch version up, compiled or not."""
    outcome: Callable[[Any], Sequence[Tensor]] = list
    """What must agree between ours and the plain version, from the result of a first call."""
    tolerance: float = 0.05
    """Of the difference's norm over ours. It leaves room for a few near-ties that fall differently."""
    peers: Callable[[], Mapping[str, Call]] = dict
    distances: Call | None = None
    """Our distances, with which the peers' must agree."""
    flops: float = 0
    """The float32 multiplications and additions of the job's matrix products; one in float64 counts twice."""
    traffic: float = 0
    """The bytes that the job must read or write at least once."""
    outputs: int = 0
    """The bytes of a single layer's six outputs, where the job returns them."""
    process: bool = False
    """Whether the calls start a process, and return its peak memory last."""


@dataclass(frozen=True)
class Cell:
    name: str
    group: str
    build: Callable[[float], Job]
    """The job on this share of the input."""
    share: float = 1.0
    """Below 1, PyTorch is timed on that slice, and its time scaled."""
    series: tuple[str, int] | None = None
    """For a cell that is timed only against a tenth of its points: the series' name, and the number of points."""
