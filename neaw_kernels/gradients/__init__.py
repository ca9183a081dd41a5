"""Gradients of the values, distances and features, with the chosen indices held fixed."""

from neaw_kernels.gradients.functions import stack_encode, wta

__all__ = ["stack_encode", "wta"]
