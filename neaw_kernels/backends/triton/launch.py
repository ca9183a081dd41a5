"""How kernels are declared and launched, compiled or under the interpreter."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import triton
import triton.language as tl

INTERPRETED: bool = triton.knobs.runtime.interpret

# These are often slices, whose alignment would depend on N and B.
_UNALIGNED = {"index", "lengths", "gate", "rate", "clouds", "output", "chosen"}


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, without compiling again for other values of the integer arguments."""
    parameters = inspect.signature(function).parameters
    sizes = [name for name, parameter in parameters.items() if parameter.annotation in (tl.int32, tl.int64)]
    return triton.jit(do_not_specialize=sizes, do_not_specialize_on_alignment=_UNALIGNED & set(parameters))(function)


def launch(function: Any, programs: int, *args: Any, **options: Any) -> None:
    """Launch on the current stream; Triton raises if that fails. Only a grid's first axis may pass 65535."""
    if not programs:
        return
    # Kernels fuse multiply and add only where they say so: equal neurons must get equal bits in every lane.
    if not INTERPRETED:
        function[(programs,)](*args, enable_fp_fusion=False, **options)
        return
    import numpy

    with numpy.errstate(all="ignore"):  # a GPU makes inf and NaN in silence
        function[(programs,)](*args, **options)


def _count(start: Any, stop: Any, step: Any) -> Iterator[Any]:
    while start < stop:
        yield start
        start = start + step


# A range with run-time bounds. The interpreter of Triton 3.6 fails on one, and the compiler pipelines no `while`.
span = _count if INTERPRETED else tl.range
