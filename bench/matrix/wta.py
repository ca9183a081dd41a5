"""The jobs of the WTA ops, and of the layers that wrap them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import neaw
import neaw_kernels as nk
from bench.matrix import peers, plain
from bench.matrix.cell import Call, Job, maybe_compiled
from bench.matrix.inputs import Case, Input

STEP = 2e-5  # of a weight: large enough to compare in float32, and too small to change the state that is timed
STACK_TOLERANCE = 0.25  # one near-tie in an early layer changes the later layers' input and gates
BATCH = 4  # of `stack_steps`


def _bytes(*tensors: Tensor | None) -> int:
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def _real(case: Case, given: Input) -> int:
    return case.clouds * case.points if given.lengths is None else int(given.lengths.sum())


def _search(case: Case, given: Input, both: bool, outputs: bool, passes: int = 1) -> dict[str, Any]:
    """The floor and the peers of a job that searches, and passes over the weights so many times."""
    size = given.weights[0].element_size()
    traffic = _bytes(given.x, given.index) * _real(case, given) / (case.clouds * case.points)
    traffic += passes * _bytes(*given.weights)
    written = outputs * case.clouds * (case.points * (8 + 2 * size) + case.widths[0] * (16 + size))
    multiplies = not case.one_hot and case.inputs > 4  # otherwise a search can skip most pairs
    flops = multiplies * _real(case, given) * case.widths[0] * case.inputs * size / 2
    floor = {"traffic": traffic + written, "outputs": written, "flops": flops}
    if case.one_hot or len(case.widths) > 1:
        return floor

    def distances() -> list[Tensor]:
        out = nk.wta(given.x, given.weights[0], given.lengths)
        return [out.winner_dist[out.winner >= 0], out.nearest_dist.flatten()][: 1 + both]

    return floor | {"peers": partial(peers.searches, given, both, case.data == "offset"), "distances": distances}


def _plain(function: Callable[..., Any], case: Case, *args: Any) -> Callable[[bool], Call]:
    return lambda compiled: partial(plain.prepared(function, compiled, case.pairs), *args)


def _checked(call: Call, tensors: Sequence[Tensor | None], check_finite: bool) -> Call:
    """For the two ops whose checks are most of their work, the reference reads the same tensors."""
    return partial(plain.checked, call, [tensor for tensor in tensors if tensor is not None]) if check_finite else call


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _module(case: Case, given: Input, rule: str = "neaw", **options: Any) -> Any:
    """A layer or an encoder with the input's weights."""
    stack = len(case.widths) > 1
    module = (neaw.PointEncoder if stack else neaw.WTALayer)(case.inputs, case.neurons, rule, **options)
    for parameter, weight in zip(module.to(given.weights[0].dtype).parameters(), given.weights, strict=True):
        parameter.detach().copy_(weight)
    return module


def forward(case: Case, module: bool = False) -> Job:
    """`wta` or `stack_encode`; or a module's forward pass, which records for a backward pass."""
    given, stack = case.make(), len(case.widths) > 1
    if module:
        ours = partial(_module(case, given), given.points, given.lengths)
    elif stack:
        ours = partial(nk.stack_encode, given.points, given.weights, given.lengths)
    else:
        ours = partial(nk.wta, given.points, given.weights[0], given.lengths)
    if stack:
        floor = _search(case, given, both=False, outputs=False)
        return Job(ours, _plain(plain.encode, case, *given), lambda features: [features], STACK_TOLERANCE, **floor)
    reference = _plain(plain.wta, case, *given[:3], given.weights[0], case.data == "offset")
    return Job(ours, reference, lambda out: [out[1], out[2], out[3], out[5]], **_search(case, given, True, True))


def _learning(case: Case, given: Input, rule: str, update: Callable[[list[Tensor], float], Call]) -> dict[str, Any]:
    weights, lr = _copies(given.weights), STEP * (case.points if rule == "neaw" else case.widths[0])
    lr /= case.inputs**2 if case.data == "spread" else 1  # its values reach D
    call = update(weights, lr)

    def ours() -> list[Tensor]:
        call()
        return weights

    return {
        "ours": ours,
        "plain": lambda compiled: _plain(plain.step, case, *given[:3], _copies(given.weights), rule, lr)(compiled),
        "outcome": lambda after: [new - old for new, old in zip(after, given.weights, strict=True)],
        "tolerance": STACK_TOLERANCE if len(weights) > 1 else 0.1,
    }


def step(case: Case, rule: str = "neaw") -> Job:
    """`wta_step` or `stack_step`."""
    given, stack = case.make(), len(case.widths) > 1

    def update(weights: list[Tensor], lr: float) -> Call:
        function, weight = (nk.stack_step, weights) if stack else (nk.wta_step, weights[0])
        return partial(function, given.points, weight, lr, rule, lengths=given.lengths)

    return Job(**_learning(case, given, rule, update), **_search(case, given, rule == "neaw", not stack, passes=2))


def learn(case: Case, rule: str = "neaw", own_gate: bool = False) -> Job:
    """A module's `learn`. With `own_gate`, NeAW's gate is handed in as a user's function."""
    given = case.make()
    module = _module(case, given, rule, gate=nk.activity_gate if own_gate else None)

    def update(weights: list[Tensor], lr: float) -> Call:
        weights[:] = [parameter.detach() for parameter in module.parameters()]
        return partial(module.learn, given.points, lr, given.lengths)

    floor = _search(case, given, rule == "neaw", len(case.widths) == 1, passes=2)
    return Job(**_learning(case, given, rule, update), **floor)


def steps(case: Case) -> Job:
    """`stack_steps` over the case's clouds, `BATCH` at a time."""
    given, order = case.make(), torch.arange(case.clouds)

    def reference(compiled: bool) -> Call:
        one, weights = plain.prepared(plain.step, compiled, case.pairs * BATCH // case.clouds), _copies(given.weights)
        lr = STEP * case.points
        return lambda: [one(given.x[batch], None, None, weights, "neaw", lr) for batch in order.split(BATCH)][-1]

    parts = _learning(case, given, "neaw", lambda *update: partial(nk.stack_steps, given.x, order, BATCH, *update))
    return Job(**parts | {"plain": reference}, **_search(case, given, True, False, passes=2 * case.clouds // BATCH))


def stack_delta(case: Case, rule: str = "neaw") -> Job:
    given = case.make()
    return Job(
        lambda: nk.stack_delta(given.points, given.weights, rule, lengths=given.lengths)[0],
        _plain(plain.changes, case, *given, rule),
        tolerance=STACK_TOLERANCE,
        **_search(case, given, rule == "neaw", outputs=False, passes=2),
    )


def delta(case: Case, rule: str = "neaw", check_finite: bool = True) -> Job:
    """`wta_delta`, from outputs that both sides are given."""
    given = case.make()
    (weight,), points = given.weights, given.points
    out = nk.wta(points, weight, given.lengths)
    if rule == "neaw":
        function, read = plain.neaw_change, (out.counts, out.nearest)
    else:
        function, read = plain.won_change, (rule, out.winner.clamp(min=0), out.value)
    checks = [given.x, given.index, weight, out.winner, out.value, out.nearest]
    per_point = [given.x, given.index, out.winner, out.value] if check_finite or rule != "neaw" else []
    return Job(
        lambda: nk.wta_delta(points, weight, out, rule, lengths=given.lengths, check_finite=check_finite)[0],
        lambda compiled: _checked(
            partial(maybe_compiled(function, compiled), *given[:3], weight, *read), checks, check_finite
        ),
        lambda change: [change],
        1e-3,
        traffic=_bytes(weight, weight, *per_point) + (rule == "neaw") * _bytes(*read[-2:]),
    )


def apply(case: Case, check_finite: bool = True) -> Job:
    """`apply_delta`."""
    given = case.make()
    weights, changes = _copies(given.weights), [torch.randn_like(weight) for weight in given.weights]
    clouds = torch.tensor(case.clouds)  # as `wta_delta` returns it

    def ours() -> list[Tensor]:
        nk.apply_delta(weights, changes, clouds, STEP, check_finite=check_finite)
        return weights

    def reference(compiled: bool) -> Call:
        own = _copies(given.weights)
        call = partial(maybe_compiled(plain.apply, compiled), own, changes, STEP / case.clouds)
        return _checked(call, own + changes, check_finite)

    return Job(
        ours,
        reference,
        lambda after: [new - old for new, old in zip(after, given.weights, strict=True)],
        traffic=3 * _bytes(*weights),
    )


def backward(case: Case, value_only: bool = False) -> Job:
    """The backward pass alone, to `x` and the weights, of `wta`'s three float outputs or of a stack's features."""
    x, index, lengths, weights = given = case.make()
    leaves = [tensor.requires_grad_() for tensor in (x, *weights)]
    if len(weights) > 1:
        outputs, winners, code = [nk.stack_encode(given.points, weights, lengths)], [], given.points
        for weight in weights:
            code = nk.wta(code, weight, lengths).code
            winners.append(code.index.clamp(min=0))
        function, chosen = plain.pooled, (weights, winners)
    else:
        out = nk.wta(given.points, weights[0], lengths)
        outputs = [out.value] if value_only else [out.value, out.winner_dist, out.nearest_dist]
        function, chosen = plain.recorded, (weights[0], out.winner.clamp(min=0), None if value_only else out.nearest)
    grads = [torch.rand_like(output) for output in outputs]

    def gradients(outputs: Sequence[Tensor]) -> Call:
        return partial(torch.autograd.grad, outputs, leaves, grads, retain_graph=True)

    return Job(
        gradients(outputs),
        lambda compiled: gradients(maybe_compiled(function, compiled)(x, index, lengths, *chosen)),
        tolerance=0.01,
        traffic=2 * _bytes(*leaves) + _bytes(index, *grads),
    )
