"""The choice of backend."""

from functools import cache

import torch

from neaw_kernels.backends.base import Backend
from neaw_kernels.backends.cpu import CpuBackend, instruction_sets
from neaw_kernels.backends.reference import ReferenceBackend


@cache
def choose(name: str, device: torch.device) -> Backend:
    """The backend called `name`, for tensors on `device`. `cpu:avx2` and the like fix the instruction set."""
    if name == "reference":
        return ReferenceBackend()
    if name == "auto":
        if device.type != "cpu":
            raise ValueError(f"there are no kernels for {device.type} tensors; backend='reference' runs on any device")
        return choose("cpu", device)
    family, _, instruction_set = name.partition(":")
    if family == "cpu":
        if device.type != "cpu":
            raise ValueError(f"backend is {name!r}, but the tensors are on {device}")
        return CpuBackend(instruction_set or None)
    raise ValueError(f"backend is {name!r}; choose one of auto, cpu, reference")


def available() -> list[tuple[str, torch.device]]:
    """Every backend that this machine can run, each with a device that it runs on."""
    cpu = torch.device("cpu")
    return [("reference", cpu), *((f"cpu:{name}", cpu) for name in instruction_sets())]
