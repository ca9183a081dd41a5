"""SimCLR: a softmax over the cosines between a sample and the rest of the batch."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from neaw.rhm import self_supervised
from neaw.rhm.settings import Settings
from neaw_kernels import losses

HEAD_WIDTH = 32


class SimClr(self_supervised.Objective):
    parameter_rate = 0.01

    def initial(self, positions: int, channels: int, generator: torch.Generator) -> Tensor:
        return torch.randn(positions, channels, HEAD_WIDTH, generator=generator) / channels**0.5

    def __call__(self, z: Tensor, **batch: Any) -> losses.LocalLoss:
        assert self.settings.temperature is not None
        return losses.simclr_loss(z, self.parameters[0], temperature=self.settings.temperature, **batch)


def defaults(settings: Settings) -> dict[str, Any]:
    options = self_supervised.shared_defaults(settings) | {"temperature": 3.0}
    if options["training"] != "sequential":
        return options | {"steps": 1000, "per_class": 32, "lr": 0.01}
    batches = self_supervised.growing_batches(settings)
    return options | {"steps": (500, 1000, 700), "per_class": batches, "lr": (0.1, 0.01)}


fit = partial(self_supervised.fit, kind=SimClr)
