"""The Triton backend; docs/gpu.md describes how its kernels divide the work."""

from neaw_kernels.backends.triton.backend import TritonBackend

__all__ = ["TritonBackend"]
