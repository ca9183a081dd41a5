"""The choice of backend."""

from functools import cache

import torch

from neaw_kernels.backends.base import Backend
from neaw_kernels.backends.reference import ReferenceBackend

BACKEND_NAMES = ("cpu", "triton", "cuda", "reference")


@cache
def choose(name: str, device: torch.device) -> Backend:
    if name in ("auto", "reference"):
        return ReferenceBackend()
    raise ValueError(f"backend is {name!r}; choose one of auto, {', '.join(BACKEND_NAMES)}")
