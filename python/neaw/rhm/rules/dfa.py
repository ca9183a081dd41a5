"""Direct feedback alignment: the error reaches each layer through a product of fixed weights, with no mask between."""

from functools import partial

from torch import Tensor

from neaw.rhm import supervised


def update(batch: supervised.Batch, feedback: list[Tensor]) -> list[Tensor]:
    return batch.propagate(feedback, relay=lambda _, signal: signal)


defaults = partial(supervised.shared_defaults, pretrain=0.8)
fit = partial(supervised.fit, update=update)
