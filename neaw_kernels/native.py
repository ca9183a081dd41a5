"""The door to the native modules, which take plain addresses and do not link against torch."""

import importlib
import os
from functools import cache
from types import ModuleType

import torch
from torch import Tensor

INTERFACE_VERSION = 3  # raise it together with NEAW_INTERFACE_VERSION in CMakeLists.txt when a binding changes
_IMPORTING_PROCESS = os.getpid()


@cache
def load(name: str) -> ModuleType:
    """Import a native module. torch is loaded by now, so the module shares its OpenMP runtime."""
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"the native module {name} is not built; run `pip install .` in the checkout"
        ) from error
    if module.interface_version != INTERFACE_VERSION:
        raise ImportError(
            f"{module.__file__} has interface version {module.interface_version}, but this source needs "
            f"{INTERFACE_VERSION}; run `pip install .` in the checkout again"
        )
    return module


def threads() -> int:
    """How many a native call may use. OpenMP's threads do not survive a fork, and a child that waits for them hangs."""
    return torch.get_num_threads() if os.getpid() == _IMPORTING_PROCESS else 1


def address(tensor: Tensor | None) -> int:
    """Where a contiguous tensor lies, or 0 for None. The caller holds the tensor until the native call returns."""
    return 0 if tensor is None else tensor.data_ptr()
