"""Batch-averaged masking: feedback alignment, with the masks on the way replaced by their mean over the batch."""

from functools import partial

from torch import Tensor

from neaw.rhm import supervised


def update(batch: supervised.Batch, feedback: list[Tensor]) -> list[Tensor]:
    masks = batch.mean_masks()

    def relay(layer: int, signal: Tensor) -> Tensor:
        if layer == len(masks):  # the read-out is linear
            return signal
        return (batch.traces[layer].by_sample(signal) * masks[layer]).view_as(signal)

    return batch.propagate(feedback, relay)


defaults = partial(supervised.shared_defaults, pretrain=0.8)
fit = partial(supervised.fit, update=update)
