"""Backpropagation: the error returns through the weights' transposes, and through each input's masks."""

from functools import partial

from neaw.rhm import supervised

defaults = partial(supervised.shared_defaults, pretrain=0.0)
fit = partial(supervised.fit, update=supervised.exact)
