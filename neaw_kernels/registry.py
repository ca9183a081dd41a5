"""Registration of ops in `torch.ops.neaw`."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

# Library.impl costs a few microseconds a call; torch.library.custom_op costs up to four times that.
LIBRARY = torch.library.Library("neaw", "FRAGMENT")
Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def op(schema: str, fake: Callable[..., Any], autograd: Callable[..., Any] | None = None) -> Callable[[Kernel], Kernel]:
    """Define an op with the decorated function as its kernel on every device, run without gradient recording.

    `autograd` takes the op's place when an input needs a gradient. Without it, the outputs are detached.
    """
    name = schema.partition("(")[0]

    def register(kernel: Kernel) -> Kernel:
        def detached(*args: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return kernel(*args)

        LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        LIBRARY.impl(name, detached, "CompositeExplicitAutograd")
        torch.library.register_fake(f"neaw::{name}", fake, lib=LIBRARY)
        if autograd is None:
            LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
        else:
            LIBRARY.impl(name, _autograd_kernel(name, autograd), "Autograd")
        return kernel

    return register


def _has_tangent(argument: object) -> bool:
    return isinstance(argument, Tensor) and forward_ad.unpack_dual(argument).tangent is not None


def _autograd_kernel(name: str, autograd: Callable[..., Any]) -> Callable[..., Any]:
    # torch.library.register_autograd would do, but under it forward mode silently gives zeros.
    overload = getattr(torch.ops.neaw, name).default

    def kernel(*args: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, tree_leaves(args))):
            raise NotImplementedError(f"neaw::{name} has no forward-mode derivative; use backward")
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*args):
            return autograd(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*args)

    return kernel
