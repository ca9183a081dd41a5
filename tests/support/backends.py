"""The backends that the equivalence suite runs on."""

import contextlib
import functools
from dataclasses import dataclass

import torch

import neaw_kernels as nk
from neaw_kernels import backends


@dataclass(frozen=True)
class Target:
    """`neaw_kernels` with the backend filled in: `target.wta(x, weight)`."""

    name: str
    device: torch.device
    emulated: bool = False  # too slow for large inputs

    def __getattr__(self, function):
        if function not in nk.__all__:
            raise AttributeError(function)
        return functools.partial(getattr(nk, function), backend=self.name)

    def placing_tensors(self):
        return contextlib.nullcontext() if self.device.type == "cpu" else self.device


TARGETS = [Target(name, device) for name, device in backends.available()]
