"""The backends that the equivalence suite runs on."""

import contextlib
import functools
from dataclasses import dataclass

import hypothesis
import pytest
import torch

import neaw_kernels as nk
from neaw_kernels import backends
from neaw_kernels.backends.cuda import NotCoveredError


@dataclass(frozen=True)
class Target:
    """`neaw_kernels` with the backend filled in: `target.wta(x, weight)`."""

    name: str
    device: torch.device
    emulated: bool = False  # too slow for large inputs

    def __getattr__(self, function):
        if function not in nk.__all__:
            raise AttributeError(function)
        return functools.partial(self._call, getattr(nk, function))

    def _call(self, function, *args, **kwargs):
        try:
            return function(*args, **kwargs, backend=self.name)
        except NotCoveredError as error:
            if hypothesis.currently_in_test_context():
                hypothesis.reject()
            pytest.skip(str(error))

    def placing_tensors(self):
        return contextlib.nullcontext() if self.device.type == "cpu" else self.device


# Without a GPU, tests/gpu/test_without_a_gpu.py runs the suite again in processes where Triton's interpreter or the
# CUDA emulation is available.
GPU_BACKENDS = ("triton", "cuda")
TARGETS = [Target(name, device, name in GPU_BACKENDS and device.type == "cpu") for name, device in backends.available()]
GPU_TARGETS = [target for target in TARGETS if target.name in GPU_BACKENDS]

if any(target.name == "triton" and target.emulated for target in TARGETS):
    import support.interpreter  # noqa: F401
