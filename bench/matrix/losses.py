"""The jobs of the local losses: the loss and its gradients, against autograd of the loss written with masks."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize, relu

from bench.matrix.cell import Call, Job, maybe_compiled
from neaw_kernels import losses

GROUP = 8  # samples
TABLE = 64  # distinct rows, in the form "rows"


def _pair_weights(groups: Tensor) -> tuple[Tensor, Tensor]:
    """The weights that average over the positive and over the negative pairs."""
    other = (groups[:, None] != groups).float()
    same = (1 - other).fill_diagonal_(0)
    return same / same.sum(), other / other.sum()


def _clapp(z: Tensor, predictor: Tensor, groups: Tensor) -> Tensor:
    (pull, push), scores = _pair_weights(groups), z @ predictor @ z.mT
    return (pull * relu(1 - scores) + push * relu(1 + scores)).sum() / len(z)


def _simclr(z: Tensor, head: Tensor, groups: Tensor) -> Tensor:
    (pull, _), unit = _pair_weights(groups), normalize(z @ head, dim=2)
    return -(pull * (unit @ unit.mT - 1e9 * torch.eye(len(groups))).log_softmax(2)).sum() / len(z)


def _lpl(z: Tensor, groups: Tensor) -> Tensor:
    """It takes the groups to lie side by side, as they do here."""
    positions, samples, channels = z.shape
    centered, grouped = z - z.mean(1, keepdim=True), z.unflatten(1, (-1, GROUP))
    covariance = centered.mT @ centered / (samples - 1)
    variances = covariance.diagonal(dim1=1, dim2=2)
    within = (grouped - grouped.mean(2, keepdim=True)).square().mean() * (2 * GROUP / (GROUP - 1))
    between = (covariance.square().sum() - variances.square().sum()) / (positions * channels * (channels - 1))
    return within - (variances + 1e-4).log().mean() + between


def _clapp_of_pairs(z: Tensor, predictor: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    predicted = z @ predictor
    pull, push = (
        torch.linalg.vecdot(predicted.index_select(1, pairs[:, 0]), z.index_select(1, pairs[:, 1]))
        for pairs in (positives, negatives)
    )
    return relu(1 - pull).mean() + relu(1 + push).mean()


def loss(name: str, positions: int, samples: int, channels: int, form: str = "groups") -> Job:
    """`form` is groups, rows or, for CLAPP, pairs."""
    torch.manual_seed(0)
    leaves = [torch.randn((TABLE, channels) if form == "rows" else (positions, samples, channels)).relu_()]
    leaves += [] if name == "lpl" else [torch.randn(positions, channels, channels) / channels]
    rows = torch.randint(TABLE, (positions, samples)) if form == "rows" else None
    if form == "pairs":
        first = torch.arange(samples)
        batch = {"positives": torch.stack([first, first ^ 1], 1), "negatives": torch.stack([first, first.flip(0)], 1)}
    else:
        batch = {"groups": torch.arange(samples) // GROUP}
    definition = _clapp_of_pairs if form == "pairs" else {"clapp": _clapp, "simclr": _simclr, "lpl": _lpl}[name]

    def reference(compiled: bool) -> Call:
        function = maybe_compiled(definition, compiled)
        z, *parameters = live = [leaf.clone().requires_grad_() for leaf in leaves]

        def call() -> tuple[Tensor, ...]:
            value = function(z if rows is None else torch.nn.functional.embedding(rows, z), *parameters, **batch)
            return value, *torch.autograd.grad(value, live)

        return call

    size = TABLE if form == "rows" else samples
    products = size * channels * (1.5 * min(size, channels) if name == "lpl" else 3 * channels)
    products += 0 if name == "lpl" or form == "pairs" else size**2 * channels * (3 if name == "clapp" else 1.5)
    return Job(
        partial(getattr(losses, f"{name}_loss"), *leaves, rows=rows, **batch),
        reference,
        lambda result: [tensor for tensor in result if tensor is not None],
        0.01,
        flops=2 * positions * products,
        traffic=2 * sum(leaf.nbytes for leaf in leaves),
    )
