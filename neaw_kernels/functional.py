"""The public functions: thin wrappers of `torch.ops.neaw`, specified in docs/ops.md.

Shapes: `B` clouds, `N` points a cloud, `D` inputs, `K` neurons.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from neaw_kernels import ops  # noqa: F401  (registers the ops)
from neaw_kernels.registry import call
from neaw_kernels.structures import OneHot, WTAOutput, swap_order

Lengths = Tensor | Sequence[int] | None
Rate = float | Tensor | Sequence[float | Tensor]
_CPU = torch.device("cpu")


def _input(x: Tensor | OneHot, lengths: Lengths) -> tuple[Tensor, Tensor | None, Tensor | None]:
    value, index = (x.value, x.index) if isinstance(x, OneHot) else (x, None)
    if not isinstance(value, Tensor):
        raise TypeError(f"x is of type {type(value).__name__}; expected a torch.Tensor or a OneHot of two")
    if lengths is not None and not isinstance(lengths, Tensor):
        lengths = torch.as_tensor(lengths, device=value.device)
    return value, index, lengths


def _rate(lr: Rate) -> Tensor:
    if not isinstance(lr, float):  # the quick test first
        if isinstance(lr, Tensor):
            return lr
        if isinstance(lr, str):  # YAML reads 1e-3 as one
            raise TypeError(f"lr is the string {lr!r}; expected a number or a tensor")
        if isinstance(lr, Sequence):
            return torch.stack([_rate(rate) for rate in lr])
    if torch.compiler.is_compiling():  # only a product spares it a recompilation for each new rate
        return torch.ones((), dtype=torch.float64, device="cpu") * lr
    return torch.scalar_tensor(lr, dtype=torch.float64, device=_CPU)


def _written(tensors: Sequence[Tensor] | None) -> list[Tensor] | None:
    """Aliases that may be changed in place while gradients are on; they share the version counters."""
    return None if tensors is None else [tensor.detach() if tensor.requires_grad else tensor for tensor in tensors]


def wta(
    x: Tensor | OneHot, weight: Tensor, lengths: Lengths = None, *, backend: str = "auto", check_finite: bool = True
) -> WTAOutput:
    """Each point's nearest neuron and each neuron's nearest point, for `x [B, N, D]` and `weight [K, D]`.

    `weight` may also be `[B, K, D]`, a set for each cloud. The values and distances carry gradients.
    """
    x, index, lengths = _input(x, lengths)
    return WTAOutput(*swap_order(call("wta", x, weight, index, lengths, backend, check_finite)))


def wta_step(
    x: Tensor | OneHot,
    weight: Tensor,
    lr: Rate,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    lengths: Lengths = None,
    *,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> WTAOutput:
    """`wta`, and one step of `rule` on `weight`, in place. The outputs come from the old weight, detached.

    `gate [B, K]` replaces NeAW's. `residual`, zeros like `weight` at first, keeps what rounding would lose.
    """
    x, index, lengths = _input(x, lengths)
    outputs = call(
        "wta_step", x, weight.detach(), _rate(lr), index, lengths, rule, a, b, gate, residual, backend, check_finite
    )
    return WTAOutput(*swap_order(outputs))


def wta_delta(
    x: Tensor | OneHot,
    weight: Tensor,
    out: WTAOutput,
    rule: str = "neaw",
    gate: Tensor | None = None,
    a: float = 1.0,
    b: float = 1.0,
    lengths: Lengths = None,
    *,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, Tensor]:
    """The change that `rule` makes of `out = wta(x, weight)`, summed over the clouds, and how many are non-empty."""
    x, index, lengths = _input(x, lengths)
    return call("wta_delta", x, weight, list(swap_order(out)), index, lengths, rule, a, b, gate, backend, check_finite)


def stack_encode(
    x: Tensor | OneHot,
    weights: Sequence[Tensor],
    lengths: Lengths = None,
    *,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    """The features `[B, K_last]`: each last-layer neuron's largest value among the points that it won."""
    x, index, lengths = _input(x, lengths)
    return call("stack_encode", x, list(weights), index, lengths, backend, check_finite)


def stack_step(
    x: Tensor | OneHot,
    weights: Sequence[Tensor],
    lr: Rate,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    lengths: Lengths = None,
    *,
    residuals: Sequence[Tensor] | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    """One step of every layer, in place, from one forward pass. Returns that pass's features, detached."""
    x, index, lengths = _input(x, lengths)
    update = _written(weights), _rate(lr)
    return call("stack_step", x, *update, index, lengths, rule, a, b, _written(residuals), backend, check_finite)


def stack_delta(
    x: Tensor | OneHot,
    weights: Sequence[Tensor],
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    lengths: Lengths = None,
    *,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """Each layer's summed change `[K, D]`, each layer's counts `[B, K]`, and the number of non-empty clouds."""
    x, index, lengths = _input(x, lengths)
    return call("stack_delta", x, list(weights), index, lengths, rule, a, b, backend, check_finite)


def stack_steps(
    data: Tensor | OneHot,
    order: Tensor | Sequence[int],
    batch_size: int,
    weights: Sequence[Tensor],
    lr: Rate,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    lengths: Lengths = None,
    *,
    residuals: Sequence[Tensor] | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> None:
    """`stack_step` on `data[order[:batch_size]]`, then on each later batch of `order`; the last may be short."""
    data, index, lengths = _input(data, lengths)
    schedule, update = (torch.as_tensor(order), batch_size), (_written(weights), _rate(lr))
    call(
        "stack_steps", data, *schedule, *update, index, lengths, rule, a, b, _written(residuals), backend, check_finite
    )


def apply_delta(
    weights: Sequence[Tensor],
    changes: Sequence[Tensor],
    clouds: Tensor | int,
    lr: Rate,
    residuals: Sequence[Tensor] | None = None,
    *,
    backend: str = "auto",
    check_finite: bool = True,
) -> None:
    """Add `lr * change / clouds` to each weight in place: to all of them or, on an error, to none."""
    count, rate = torch.as_tensor(clouds), _rate(lr)
    call("apply_delta", _written(weights), list(changes), count, rate, _written(residuals), backend, check_finite)
