"""How each op runs on any backend: by its fused path, or else by checks around `assign` and `delta`."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from neaw_kernels.backends.base import Backend
from neaw_kernels.checks import values
from neaw_kernels.checks.arguments import plain
from neaw_kernels.rules import Rule
from neaw_kernels.structures import Points, Update, WTAOutput


def assign(backend: Backend, points: Points, weight: Tensor, check: bool) -> WTAOutput:
    weight = plain(weight, points.x.dtype)
    out = backend.fused_assign(points, weight, check)
    return _last_layer(backend, points, [weight], check) if out is None else out


def delta(
    backend: Backend, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None, check: bool
) -> Tensor:
    weight = plain(weight, points.x.dtype)
    change = backend.fused_delta(points, weight, out, rule, gate, check)
    if change is not None:
        return change
    if check:
        values.inputs(points, [weight])
        values.output(out, points)
    return _change(backend, points, weight, out, rule, gate, check)


def step(backend: Backend, points: Points, update: Update, rule: Rule, gate: Tensor | None, check: bool) -> WTAOutput:
    points = _apart(points, update)
    out = backend.fused_step(points, update, rule, gate, check) if _fusable(update, points.x.dtype) else None
    if out is None:
        out = _last_layer(backend, points, update.weights, check)
        change = _change(backend, points, update.weights[0], out, rule, gate, check)
        apply(backend, update, [change], points.non_empty(), check)
    return out


def encode(backend: Backend, points: Points, weights: Sequence[Tensor], check: bool) -> Tensor:
    weights = [plain(weight, points.x.dtype) for weight in weights]
    features = backend.fused_encode(points, weights, check)
    return pool(_last_layer(backend, points, weights, check)) if features is None else features


def stack_delta(
    backend: Backend, points: Points, weights: Sequence[Tensor], rule: Rule, check: bool
) -> tuple[list[Tensor], list[Tensor]]:
    weights = [plain(weight, points.x.dtype) for weight in weights]
    fused = backend.fused_stack_delta(points, weights, rule, check)
    if fused is not None:
        return fused
    changes, outs = _changes(backend, points, weights, rule, check)
    return changes, [out.counts for out in outs]


def stack_step(backend: Backend, points: Points, update: Update, rule: Rule, check: bool) -> Tensor:
    points = _apart(points, update)
    features = backend.fused_stack_step(points, update, rule, check) if _fusable(update, points.x.dtype) else None
    if features is None:
        changes, outs = _changes(backend, points, update.weights, rule, check)
        apply(backend, update, changes, points.non_empty(), check)
        features = pool(outs[-1])
    return features


def steps(
    backend: Backend, data: Points, order: Tensor, batch_size: int, update: Update, rule: Rule, check: bool
) -> None:
    data = _apart(data, update)
    backup = [(tensor, tensor.detach().clone()) for tensor in update.tensors()] if check else []
    if _fusable(update, data.x.dtype) and backend.fused_steps(data, order, batch_size, update, rule, check):
        return
    _overwrite(backup)
    if check:
        values.integers("order", order, 0, len(data.x) - 1)
        values.inputs(data, update.weights, "data")
    try:
        for clouds in order.clamp(0, max(len(data.x) - 1, 0)).split(batch_size):
            stack_step(backend, data.select(clouds), update, rule, check)
    except ValueError:
        _overwrite(backup)
        raise


def apply(backend: Backend, update: Update, changes: Sequence[Tensor], clouds: Tensor, check: bool) -> None:
    """Add `lr * change / clouds` to every weight, or to none."""
    dtype = changes[0].dtype
    uniform = all(change.dtype is dtype and change.is_contiguous() for change in changes)
    if uniform and _fusable(update, dtype) and backend.fused_apply(update, changes, clouds, check):
        return
    _apply_composed(update, changes, clouds, check)


@torch.no_grad()
def _apply_composed(update: Update, changes: Sequence[Tensor], clouds: Tensor, check: bool) -> None:
    if check:
        values.update(update)
        values.magnitudes("clouds", clouds)
    new_weights, new_residuals = [], []
    for layer, (weight, change) in enumerate(zip(update.weights, changes, strict=True)):
        change = change.to(torch.promote_types(change.dtype, weight.dtype))
        rate = update.lr[layer] if update.lr.ndim else update.lr
        move = change * (rate.to(change.dtype) / clouds.clamp(min=1))
        if update.residuals is not None:
            move += update.residuals[layer]
        new_weights.append((weight + move).to(weight.dtype))
        if update.residuals is not None:
            new_residuals.append(move - (new_weights[-1].to(move.dtype) - weight))
    if check:
        values.stepped(new_weights)
    _overwrite(list(zip(update.tensors(), new_weights + new_residuals, strict=True)))


def pool(out: WTAOutput) -> Tensor:
    """The features: each neuron's largest value among the points that it won."""
    # Padding has the value 0, so it may count for any neuron.
    winner = out.winner.clamp(0, out.counts.shape[-1] - 1)
    return torch.zeros_like(out.nearest_dist).scatter_reduce_(-1, winner, out.value, "amax")


def _layers(
    backend: Backend, points: Points, weights: Sequence[Tensor], check: bool
) -> Iterator[tuple[Points, Tensor, WTAOutput]]:
    """Each layer's input, weight and outputs."""
    if check:
        values.inputs(points, weights)
    for layer, weight in enumerate(weights):
        if check and layer:
            values.magnitudes(f"the output of weights[{layer - 1}], value", points.x, points)
        weight = plain(weight, points.x.dtype)
        out = backend.assign(points, weight)
        yield points, weight, out
        points = points.after(out)


def _last_layer(backend: Backend, points: Points, weights: Sequence[Tensor], check: bool) -> WTAOutput:
    *_, (_, _, out) = _layers(backend, points, weights, check)
    return out


def _change(
    backend: Backend, points: Points, weight: Tensor, out: WTAOutput, rule: Rule, gate: Tensor | None, check: bool
) -> Tensor:
    if gate is None:
        gate = backend.own_gate(out.counts, rule, points.x.dtype) if rule.gated else None
    elif check:
        # An empty cloud's gate is never used, and one computed from its counts is often 0 / 0.
        gate = torch.where(out.nearest >= 0, gate, 0)
        values.magnitudes("gate", gate if points.batched else gate[0])
    return backend.delta(points, plain(weight, points.x.dtype), out, rule, gate)


def _changes(
    backend: Backend, points: Points, weights: Sequence[Tensor], rule: Rule, check: bool
) -> tuple[list[Tensor], list[WTAOutput]]:
    layers = list(_layers(backend, points, weights, check))
    return [_change(backend, *layer, rule, None, check) for layer in layers], [out for _, _, out in layers]


def _fusable(update: Update, dtype: torch.dtype) -> bool:
    """Whether kernels can write the caller's tensors as they lie."""
    for tensor in update.tensors():  # noqa: SIM110  (a generator would double the cost)
        if tensor.dtype is not dtype or not tensor.is_contiguous():
            return False
    return True


def _apart(points: Points, update: Update) -> Points:
    """Prototypes are often taken from the data without a copy; the step must not see its own writes."""
    if points.x.untyped_storage() in map(Tensor.untyped_storage, update.weights):
        return points._replace(x=points.x.clone())
    return points


@torch.no_grad()
def _overwrite(pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
    for target, source in pairs:
        target.copy_(source)
