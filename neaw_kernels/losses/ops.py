"""`torch.ops.neaw.clapp_loss`, `simclr_loss` and `lpl_loss`. Each returns the loss, then its inputs' gradients."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor

from neaw_kernels.losses import checks, clapp, lpl, simclr
from neaw_kernels.losses.backend import choose
from neaw_kernels.losses.sameness import count_pairs
from neaw_kernels.registry import op
from neaw_kernels.structures import compute_dtype


class _ClosedForm(torch.autograd.Function):
    """Backward only scales the gradients that forward has already returned."""

    @staticmethod
    def forward(ctx: Any, name: str, *args: Any) -> Any:
        loss, *grads = getattr(torch.ops.neaw, name)(*args)
        ctx.save_for_backward(*grads)
        ctx.mark_non_differentiable(*grads)
        ctx.set_materialize_grads(False)
        return loss, *grads

    @staticmethod
    def backward(ctx: Any, scale: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError("the fused losses have no second derivative; use neaw_kernels.losses.reference")
        grads = dict(enumerate(ctx.saved_tensors, start=1))
        wanted = enumerate(ctx.needs_input_grad)
        return tuple(scale * grads[place] if needed and scale is not None else None for place, needed in wanted)


def _fake(z: Tensor, parameter: Tensor | None = None, *_: Any, **__: Any) -> tuple[Tensor, Tensor, Tensor]:
    empty = partial(z.new_empty, dtype=compute_dtype(z, parameter))
    return empty(()), empty(z.shape), empty(0 if parameter is None else parameter.shape)


def _loss_op(fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(kernel: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(kernel)
        def in_full_precision(z: Tensor, *args: Any) -> Any:
            if not torch.is_autocast_enabled(z.device.type):
                return kernel(z, *args)
            with torch.autocast(z.device.type, enabled=False):
                return kernel(z, *args)

        schema = torch.library.infer_schema(kernel, mutates_args=(), op_name=kernel.__name__)
        return op(schema, fake, partial(_ClosedForm.apply, kernel.__name__))(in_full_precision)

    return register


@_loss_op(_fake)
def clapp_loss(
    z: Tensor,
    predictor: Tensor,
    groups: Tensor | None = None,
    positives: Tensor | None = None,
    negatives: Tensor | None = None,
    random_negatives: bool = False,
    symmetric: bool = False,
    rows: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    batch = checks.batch(z, predictor, groups, positives, rows, check_finite)
    stages = choose(backend, z.device)
    matrices = checks.parameter("predictor", predictor, batch, z.shape[-1])
    if (positives is None) != (negatives is None):
        raise ValueError("CLAPP takes positives and negatives together, or groups alone")
    if groups is None and (symmetric or random_negatives):
        raise ValueError("symmetric and random_negatives apply to groups, not to explicit pairs")
    if symmetric and check_finite and not torch.equal(matrices, matrices.mT):
        raise ValueError("symmetric is set, but predictor differs from its transpose")
    if negatives is not None:
        negatives = checks.pairs("negatives", negatives, batch)

    if batch.rows is not None:
        counts = count_pairs(
            batch.z, batch.rows, groups, batch.positives, negatives, negative=True, random_negatives=random_negatives
        )
        loss, grad_z, grad_predictor = clapp.on_table(stages, batch.z, matrices, counts, symmetric)
    elif groups is not None:
        checks.fits("samples", batch.positions, batch.samples)
        loss, grad_z, grad_predictor = clapp.on_groups(stages, batch.z, matrices, groups, random_negatives, symmetric)
    else:
        assert batch.positives is not None and negatives is not None
        loss, grad_z, grad_predictor = clapp.on_pairs(batch.z, matrices, batch.positives, negatives)
    checks.result(loss, batch)
    return loss, grad_z.view(z.shape), grad_predictor.view(predictor.shape)


@_loss_op(_fake)
def simclr_loss(
    z: Tensor,
    head: Tensor | None = None,
    groups: Tensor | None = None,
    positives: Tensor | None = None,
    temperature: float = 1.0,
    rows: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    batch = checks.batch(z, head, groups, positives, rows, check_finite)
    stages = choose(backend, z.device)
    checks.number("temperature", temperature, 1e-6)
    heads = None if head is None else checks.parameter("head", head, batch, max(head.shape[-1] if head.ndim else 1, 1))

    if batch.rows is not None:
        counts = count_pairs(batch.z, batch.rows, groups, batch.positives)
        loss, grad_z, grad_head = simclr.on_table(stages, batch.z, heads, counts, temperature)
    else:
        checks.fits("samples", batch.positions, batch.samples)
        if groups is not None:
            loss, grad_z, grad_head = simclr.on_groups(stages, batch.z, heads, groups, temperature)
        else:
            assert batch.positives is not None
            loss, grad_z, grad_head = simclr.on_pairs(stages, batch.z, heads, batch.positives, temperature)
    checks.result(loss, batch)
    return loss, grad_z.view(z.shape), grad_head if head is None else grad_head.view(head.shape)


@_loss_op(lambda z, *_, **__: _fake(z)[:2])
def lpl_loss(
    z: Tensor,
    groups: Tensor | None = None,
    positives: Tensor | None = None,
    variance: float = 1.0,
    decorrelation: float = 1.0,
    eps: float = 1e-4,
    rows: Tensor | None = None,
    backend: str = "auto",
    check_finite: bool = True,
) -> tuple[Tensor, Tensor]:
    batch = checks.batch(z, None, groups, positives, rows, check_finite)
    stages = choose(backend, z.device)
    checks.number("variance", variance, 0)
    checks.number("decorrelation", decorrelation, 0)
    checks.number("eps", eps, 1e-30)
    checks.fits("samples or channels", batch.positions, min(batch.z.shape[-2:]))
    penalties = lpl.Penalties.of(batch.positions, batch.samples, z.shape[-1], variance, decorrelation, eps)

    if batch.rows is not None:
        counts = count_pairs(batch.z, batch.rows, groups, batch.positives)
        loss, grad_z = lpl.on_table(stages, batch.z, counts, penalties)
    elif groups is not None:
        loss, grad_z = lpl.on_groups(stages, batch.z, groups, penalties)
    else:
        assert batch.positives is not None
        loss, grad_z = lpl.on_pairs(stages, batch.z, batch.positives, penalties)
    checks.result(loss, batch)
    return loss, grad_z.view(z.shape)
