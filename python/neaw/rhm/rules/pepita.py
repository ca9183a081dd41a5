"""PEPITA: a second forward pass, on the input shifted by a fixed projection of the error, replaces the backward pass.

A hidden layer descends `(z - z_shifted) x_shifted^T`, and the read-out `error x_shifted^T`.
"""

from functools import partial

from torch import Tensor

from neaw.rhm import supervised
from neaw.rhm.patches import DensePatches
from neaw.rhm.stack import feed, gradients

SHIFT = 0.05
"""The root mean square of the projection's entries; the input's is 1."""


def projection(feedback: list[Tensor], like: Tensor) -> Tensor:
    """`[n_c, d * v]`: the product of the fixed feedback weights."""
    product = like.new_ones(feedback[-1].shape[2]).diag()
    for weight in reversed(feedback):
        product = product.view(-1, weight.shape[2]) @ weight.flatten(0, 1).T
    return product.view(feedback[-1].shape[2], -1) * (SHIFT / product.square().mean().sqrt())


def update(batch: supervised.Batch, feedback: list[Tensor]) -> list[Tensor]:
    error, first = batch.error(), batch.traces[0]
    inputs = first.patches.dense()
    patches = DensePatches(inputs - (error @ projection(feedback, error) * batch.size).view_as(inputs))
    shifted = [first._replace(patches=patches, z=first.layer.forward(patches))]
    for trace in batch.traces[1:]:
        shifted.append(feed(trace.layer, shifted[-1]))
    changes = [(before.z - after.z) / batch.size for before, after in zip(batch.traces[:-1], shifted, strict=False)]
    return gradients(shifted, [*changes, error])


defaults = partial(supervised.shared_defaults, pretrain=0.0)
fit = partial(supervised.fit, update=update, dense=True)
