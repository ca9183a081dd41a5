"""The WTA ops of `torch.ops.neaw`: each checks its arguments, picks a backend and hands over to the engine.

With `index`, `x` holds the values of one-hot input. docs/ops.md describes the rest.
"""

from torch import Tensor
from torch.autograd.graph import increment_version

from neaw_kernels import engine, fakes, gradients
from neaw_kernels.backends import choose
from neaw_kernels.checks import arguments
from neaw_kernels.registry import op
from neaw_kernels.structures import Points, WTAOutput, swap_order

_INPUT = "Tensor? index=None, Tensor? lengths=None"
_RULE = 'str rule="neaw", float a=1.0, float b=1.0'
_OPTIONS = 'str backend="auto", bool check_finite=True'
_OUTPUT = f"({', '.join(f'Tensor {field}' for field in swap_order(WTAOutput._fields))})"


def _as_called(points: Points, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tensors if points.batched else tuple(tensor.squeeze_(0) for tensor in tensors)


@op(f"wta(Tensor x, Tensor weight, {_INPUT}, {_OPTIONS}) -> {_OUTPUT}", fakes.wta, gradients.wta)
def wta(
    x: Tensor,
    weight: Tensor,
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    points = arguments.points(x, index, lengths, [weight], per_cloud=True)
    return _as_called(points, *swap_order(engine.assign(choose(backend, x.device), points, weight, check_finite)))


@op(
    f"wta_step(Tensor x, Tensor(a!) weight, Tensor lr, {_INPUT}, {_RULE}, Tensor? gate=None, "
    f"Tensor(b!)? residual=None, {_OPTIONS}) -> {_OUTPUT}",
    fakes.wta_step,
)
def wta_step(
    x: Tensor,
    weight: Tensor,
    lr: Tensor,
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    gate: Tensor | None = None,
    residual: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    points, coefficients = arguments.points(x, index, lengths, [weight]), arguments.rule(rule, a, b)
    update = arguments.update([weight], None if residual is None else [residual], lr)
    gate = arguments.gate(gate, coefficients, points, weight)
    out = engine.step(choose(backend, x.device), points, update, coefficients, gate, check_finite)
    increment_version(update.tensors())
    return _as_called(points, *swap_order(out))


@op(
    f"wta_delta(Tensor x, Tensor weight, Tensor[] outputs, {_INPUT}, {_RULE}, Tensor? gate=None, {_OPTIONS}) "
    "-> (Tensor change, Tensor clouds)",
    fakes.wta_delta,
)
def wta_delta(
    x: Tensor,
    weight: Tensor,
    outputs: list[Tensor],
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    gate: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, Tensor]:
    points, coefficients = arguments.points(x, index, lengths, [weight]), arguments.rule(rule, a, b)
    out = arguments.output(WTAOutput(*swap_order(outputs)), points, weight)
    if lengths is None:  # every real point has one winner, so the counts tell the lengths
        points = points._replace(lengths=out.counts.sum(1))
    gate = arguments.gate(gate, coefficients, points, weight)
    change = engine.delta(choose(backend, x.device), points, weight, out, coefficients, gate, check_finite)
    return change, points.non_empty()


@op(
    f"stack_encode(Tensor x, Tensor[] weights, {_INPUT}, {_OPTIONS}) -> Tensor",
    fakes.stack_encode,
    gradients.stack_encode,
)
def stack_encode(
    x: Tensor,
    weights: list[Tensor],
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    points = arguments.points(x, index, lengths, weights)
    features = engine.encode(choose(backend, x.device), points, weights, check_finite)
    return features if points.batched else features.squeeze_(0)


@op(
    f"stack_step(Tensor x, Tensor(a!)[] weights, Tensor lr, {_INPUT}, {_RULE}, Tensor(b!)[]? residuals=None, "
    f"{_OPTIONS}) -> Tensor",
    fakes.stack_step,
)
def stack_step(
    x: Tensor,
    weights: list[Tensor],
    lr: Tensor,
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    residuals: list[Tensor] | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> Tensor:
    points, update = arguments.points(x, index, lengths, weights), arguments.update(weights, residuals, lr)
    features = engine.stack_step(choose(backend, x.device), points, update, arguments.rule(rule, a, b), check_finite)
    increment_version(update.tensors())
    return features if points.batched else features.squeeze_(0)


@op(
    f"stack_delta(Tensor x, Tensor[] weights, {_INPUT}, {_RULE}, {_OPTIONS}) "
    "-> (Tensor[] changes, Tensor[] counts, Tensor clouds)",
    fakes.stack_delta,
)
def stack_delta(
    x: Tensor,
    weights: list[Tensor],
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    points, coefficients = arguments.points(x, index, lengths, weights), arguments.rule(rule, a, b)
    changes, counts = engine.stack_delta(choose(backend, x.device), points, weights, coefficients, check_finite)
    return changes, list(_as_called(points, *counts)), points.non_empty()


@op(
    f"stack_steps(Tensor data, Tensor order, SymInt batch_size, Tensor(a!)[] weights, Tensor lr, {_INPUT}, {_RULE}, "
    f"Tensor(b!)[]? residuals=None, {_OPTIONS}) -> ()",
    fakes.nothing,
)
def stack_steps(
    data: Tensor,
    order: Tensor,
    batch_size: int,
    weights: list[Tensor],
    lr: Tensor,
    index: Tensor | None = None,
    lengths: Tensor | None = None,
    rule: str = "neaw",
    a: float = 1.0,
    b: float = 1.0,
    residuals: list[Tensor] | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> None:
    points, update = arguments.points(data, index, lengths, weights), arguments.update(weights, residuals, lr)
    order, coefficients = arguments.order(order, batch_size, points), arguments.rule(rule, a, b)
    engine.steps(choose(backend, data.device), points, order, batch_size, update, coefficients, check_finite)
    increment_version(update.tensors())


@op(
    "apply_delta(Tensor(a!)[] weights, Tensor[] changes, Tensor clouds, Tensor lr, Tensor(b!)[]? residuals=None, "
    f"{_OPTIONS}) -> ()",
    fakes.nothing,
)
def apply_delta(
    weights: list[Tensor],
    changes: list[Tensor],
    clouds: Tensor,
    lr: Tensor,
    residuals: list[Tensor] | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> None:
    arguments.changes(changes, clouds, weights)
    update = arguments.update(weights, residuals, lr)
    engine.apply(choose(backend, weights[0].device), update, changes, clouds, check_finite)
    increment_version(update.tensors())
