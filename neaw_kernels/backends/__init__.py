"""The choice of backend."""

import os
from functools import cache
from importlib.util import find_spec

import torch

from neaw_kernels.backends.base import Backend
from neaw_kernels.backends.cpu import CpuBackend, instruction_sets
from neaw_kernels.backends.cuda import CudaBackend
from neaw_kernels.backends.reference import ReferenceBackend

# The CUDA kernels have yet to pass on real hardware and measure faster than Triton's.
_AUTOMATIC = {"cpu": "cpu", "cuda": os.environ.get("NEAW_GPU_BACKEND") or "triton"}


@cache
def choose(name: str, device: torch.device) -> Backend:
    """The backend called `name`, for tensors on `device`. `cpu:avx2` and the like fix the instruction set."""
    if name == "reference":
        return ReferenceBackend()
    if name == "auto":
        if device.type not in _AUTOMATIC:
            raise ValueError(f"there are no kernels for {device.type} tensors; backend='reference' runs on any device")
        return choose(_AUTOMATIC[device.type], device)
    family, _, instruction_set = name.partition(":")
    if family == "cpu":
        _require_device(name, device, "cpu")
        return CpuBackend(instruction_set or None)
    if name == "triton":
        return _triton(device)
    if name == "cuda":
        if not find_spec("_neaw_cuda"):
            raise ValueError(
                "backend is 'cuda', but this install has no CUDA module; with nvcc on PATH, run "
                "`NEAW_CUDA=1 pip install .` in the checkout, or use backend='triton'"
            )
        backend = CudaBackend()
        _require_device(name, device, backend.device_type)
        return backend
    raise ValueError(f"backend is {name!r}; choose one of auto, cpu, triton, cuda, reference")


def available() -> list[tuple[str, torch.device]]:
    """Every backend that this machine can run, each with a device that it runs on."""
    cpu, has_gpu = torch.device("cpu"), torch.cuda.is_available()
    found = [("reference", cpu), *((f"cpu:{name}", cpu) for name in instruction_sets())]
    if find_spec("triton") and (has_gpu or _interpreting()):
        found.append(("triton", torch.device("cuda") if has_gpu else cpu))
    if find_spec("_neaw_cuda"):
        device = torch.device(CudaBackend().device_type)  # the CPU, for the tests' emulation
        if has_gpu or device == cpu:
            found.append(("cuda", device))
    return found


def _require_device(name: str, device: torch.device, expected: str, hint: str = "") -> None:
    if device.type != expected:
        raise ValueError(f"backend is {name!r}, but the tensors are on {device}{hint}")


def _interpreting() -> bool:
    if not os.environ.get("TRITON_INTERPRET"):  # spares the import
        return False
    from neaw_kernels.backends.triton.launch import INTERPRETED

    return INTERPRETED


def _triton(device: torch.device) -> Backend:
    if not find_spec("triton"):
        raise ValueError("GPU tensors and backend='triton' need Triton, which is not installed: pip install triton")
    if not (device.type == "cpu" and _interpreting()):
        _require_device("triton", device, "cuda", "; it takes CPU tensors only with TRITON_INTERPRET=1")
    from neaw_kernels.backends.triton import TritonBackend

    return TritonBackend()
