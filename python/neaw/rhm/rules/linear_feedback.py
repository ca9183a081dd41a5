"""Linear gradient feedback: each layer receives the best linear map of the error, refitted on every batch.

The map is the least-squares fit to the signal that feedback alignment would send with all its masks.
"""

from functools import partial

import torch
from torch import Tensor

from neaw.rhm import supervised
from neaw.rhm.stack import backward


def update(batch: supervised.Batch, feedback: list[Tensor]) -> list[Tensor]:
    error = batch.error()
    masked = backward(batch.traces, error, feedback)
    targets = [trace.by_sample(delta).flatten(1) for trace, delta in zip(batch.traces[1:], masked[1:], strict=True)]
    gram, *moments = batch.ranks.sum([error.T @ target for target in (error, *targets)])
    # An error's entries add up to 0, so the Gram matrix is singular.
    whitened = error @ torch.linalg.pinv(gram, rtol=1e-5, hermitian=True)
    return batch.propagate(feedback, lambda layer, signal: (whitened @ moments[layer - 1]).view_as(signal))


defaults = partial(supervised.shared_defaults, pretrain=0.8)
fit = partial(supervised.fit, update=update)
