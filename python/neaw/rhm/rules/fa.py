"""Feedback alignment: the error returns through fixed weights, and through each input's masks."""

from functools import partial

from neaw.rhm import supervised

defaults = partial(supervised.shared_defaults, pretrain=0.8)
fit = partial(supervised.fit, update=supervised.Batch.propagate)
