"""Hebbian independent component analysis of each layer's patches, followed by a ReLU.

One ICA has no more outputs than its whitened input has dimensions, so a wider layer joins several, each from its own
random start and its own batches.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neaw.adam import cosine
from neaw.rhm.layers import ReluLayer
from neaw.rhm.patches import TablePatches
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings


def whiten(rows: Tensor) -> Tensor:
    """The matrix that gives centred `rows` unit covariance. It drops the directions in which they do not vary."""
    variances, directions = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    kept = variances > 1e-5 * variances[-1]
    if not kept.any():
        raise ValueError("all training patches are alike, so ICA has nothing to separate; raise train_size")
    return (directions[:, kept] / variances[kept].sqrt()).to(rows.dtype)


def _orthonormal(matrices: Tensor) -> Tensor:
    """Gram-Schmidt on the columns, which keeps two neurons from finding the same component."""
    columns, triangle = torch.linalg.qr(matrices)
    return columns * triangle.diagonal(dim1=1, dim2=2).sign()[:, None]


def hebbian_step(weight: Tensor, x: Tensor, lr: float, total: Callable[[list[Tensor]], list[Tensor]]) -> Tensor:
    """Hyvarinen and Oja's rule, for `weight [ICAs, D, K]` on white `x [ICAs, B, D]`; `total` sums over the ranks.

    A neuron follows `x tanh(y)`, or its opposite if its output has heavier tails than a Gaussian.
    """
    y = x @ weight
    g = y.tanh()
    count = x.new_tensor(x.shape[1])
    hebb, linear, echo, slope, count = total(
        [x.mT @ g, x.mT @ y, (y * g).sum(1, keepdim=True), (1 - g * g).sum(1, keepdim=True), count]
    )
    # The mean of x y is the weight itself, so subtracting it changes no fixed point, and removes most of the noise.
    change = (hebb - linear * (echo / count)) / count
    return _orthonormal(weight + lr * (echo - slope).sign() * change)


def defaults(settings: Settings) -> dict[str, Any]:
    return {"width": 5, "steps": 150, "per_class": 128, "lr": 2.0, "overlap": False}


def fit(run: Run) -> None:
    settings = run.settings
    for number, inputs in run.layer_by_layer(standardize=False):
        # The table has far fewer dimensions than channels, so everything is computed in a basis of its rows.
        basis = whiten(inputs.table)
        slots = inputs.slots[run.random_patches(inputs, len(run.train))]
        segments = TablePatches(inputs.table @ basis, slots).dense()
        mean = segments.mean(0)
        whitening = whiten(segments.sub_(mean))
        segments = segments @ whitening

        channels, steps = settings.at("channels", number), settings.at("steps", number)
        rank, size = segments.shape[1], settings.at("per_class", number) * settings.shape.classes
        copies = -(-channels // rank)
        weight = _orthonormal(torch.randn(copies, rank, min(rank, channels), generator=run.generator).to(run.device))
        for step in range(steps):
            drawn = run.ranks.share(torch.randint(len(segments), (size, copies), generator=run.generator))
            x = torch.embedding(segments, drawn.T.to(run.device))
            weight = hebbian_step(weight, x, settings.at("lr", number) * cosine(step, steps), run.ranks.sum)
            run.stepped()

        unmixing = whitening @ weight.transpose(0, 1).flatten(1)[:, :channels]
        run.network.add(ReluLayer(basis @ unmixing.unflatten(0, (settings.arity, -1)), -mean @ unmixing))
