"""Importing this makes Triton's interpreter multiply matrices more as a GPU does, and about twice as fast."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import triton.language as tl
from triton.runtime import interpreter


def _matrix_unit(builder, a, b, accumulator, *_):
    """Adds 16 products at a time and truncates, alike for every entry. BLAS rounds, and differs from row to row."""
    left, right, total = (handle.data.astype(np.float64) for handle in (a, b, accumulator))
    for start in range(0, len(right), 16):
        total += np.einsum("ik,kj->ij", left[:, start : start + 16], right[start : start + 16])
        if accumulator.data.dtype == np.float32:
            total.view(np.int64)[...] &= -(2**29)
    return interpreter.TensorHandle(total.astype(accumulator.data.dtype), accumulator.dtype.scalar)


def _patch_language_once(function, patch=interpreter._patch_lang, patched=set()):  # noqa: B006
    """The interpreter would patch `triton.language` again for every call of a helper."""
    key = tuple(function.__globals__.get(name) is module for name, module in (("tl", tl), ("core", tl.core)))
    if key not in patched:
        patched.add(key)
        patch(function)
    return SimpleNamespace(restore=lambda: None)


interpreter.InterpreterBuilder.create_dot = _matrix_unit
interpreter._patch_lang = _patch_language_once
# The overflow checks are computed at every integer operation, and asserted only in debug mode.
_builder = interpreter.interpreter_builder
_builder.options = dataclasses.replace(_builder.options, sanitize_overflow=False)
