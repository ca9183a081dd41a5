"""Registration of ops in `torch.ops.neaw`, and the quick way to call them."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from types import NoneType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

# Library.impl costs a few microseconds a call; torch.library.custom_op costs up to four times that.
LIBRARY = torch.library.Library("neaw", "FRAGMENT")
Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_TENSORS = (Tensor, torch.nn.Parameter)
# For each type in a schema, the Python types that the dispatcher hands on as they are.
_UNCHANGED: dict[str, tuple[type, ...]] = {
    "Tensor": _TENSORS,
    "Optional[Tensor]": (NoneType, *_TENSORS),
    "List[Tensor]": (list,),
    "Optional[List[Tensor]]": (NoneType, list),
    **{kind.__name__: (kind,) for kind in (str, bool, int, float)},
}
_ORDINARY_KEYS = ("CPU", "AutogradCPU", "AutocastCPU", "ADInplaceOrView", "BackendSelect")
_OTHER_KEYS = ~reduce(or_, (DispatchKeySet(getattr(DispatchKey, key)).raw_repr() for key in _ORDINARY_KEYS))

_direct: dict[str, tuple[Callable[..., Any], list[tuple[type, ...]]]] = {}


def op(schema: str, fake: Callable[..., Any], autograd: Callable[..., Any] | None = None) -> Callable[[Kernel], Kernel]:
    """Define an op with the decorated function as its kernel on every device, run without gradient recording.

    `autograd` takes the op's place when an input needs a gradient. Without it, the outputs are detached.
    """
    name = schema.partition("(")[0]

    def register(kernel: Kernel) -> Kernel:
        def detached(*args: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return kernel(*args)

        def direct(*args: Any) -> Any:
            return autograd(*args) if autograd and _needs_gradient(args) else detached(*args)

        LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        LIBRARY.impl(name, detached, "CompositeExplicitAutograd")
        torch.library.register_fake(f"neaw::{name}", fake, lib=LIBRARY)
        if autograd is None:
            LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
        else:
            LIBRARY.impl(name, _autograd_kernel(name, autograd), "Autograd")
        arguments = _overload(name)._schema.arguments
        _direct[name] = direct, [_UNCHANGED.get(str(argument.type), ()) for argument in arguments]
        return kernel

    return register


def call(name: str, *args: Any) -> Any:
    """`torch.ops.neaw.<name>(*args)`, but past the dispatcher where that has nothing to do: it is half a small call."""
    if not torch.compiler.is_compiling():
        direct, types = _direct[name]
        tensors = []
        for argument, allowed in zip(args, types):  # noqa: B905  (defaults may be left off)
            if (kind := type(argument)) not in allowed:
                break
            if kind is list:
                tensors += argument
            elif kind in _TENSORS:
                tensors.append(argument)
        else:
            if unobserved(tensors):
                return direct(*args)
    return _overload(name)(*args)


def unobserved(tensors: Sequence[Tensor]) -> bool:
    """Whether these are ordinary CPU tensors, and no compiler, tracer, transform, mode or profiler is looking on."""
    if torch.compiler.is_compiling():
        return False
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        if type(tensor) not in _TENSORS:
            return False
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not (
        keys & _OTHER_KEYS
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._autograd._profiler_enabled()
        or forward_ad._current_level >= 0
    )


def _overload(name: str) -> Any:
    return getattr(torch.ops.neaw, name).default


def _needs_gradient(args: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*args)


def _has_tangent(argument: object) -> bool:
    return isinstance(argument, Tensor) and forward_ad.unpack_dual(argument).tangent is not None


def _autograd_kernel(name: str, autograd: Callable[..., Any]) -> Callable[..., Any]:
    # torch.library.register_autograd would do, but under it forward mode silently gives zeros.
    overload = _overload(name)

    def kernel(*args: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, tree_leaves(args))):
            raise NotImplementedError(f"neaw::{name} has no forward-mode derivative; use backward")
        if _needs_gradient(args):
            return autograd(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*args)

    return kernel
