"""CLAPP: a hinge loss on how well one sample's activations predict another's."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from neaw.rhm import self_supervised
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings
from neaw_kernels import losses


class Clapp(self_supervised.Objective):
    negatives = True

    def __init__(self, run: Run, layer: int) -> None:
        super().__init__(run, layer)
        # A slow predictor leaves the work to the layer, whose code then turns sparse and easy for the next to read.
        self.parameter_rate = (0.01 if layer else 0.0003) if run.settings.training == "sequential" else 0.003

    def initial(self, positions: int, channels: int, generator: torch.Generator) -> Tensor:
        return torch.zeros(positions, channels, channels)

    def __call__(self, z: Tensor, **batch: Any) -> losses.LocalLoss:
        if "groups" in batch:  # with all pairs, a predictor that starts at zero stays symmetric
            batch.update(symmetric=True, random_negatives=self.settings.random_negatives)
        return losses.clapp_loss(z, *self.parameters, **batch)


def defaults(settings: Settings) -> dict[str, Any]:
    options = self_supervised.shared_defaults(settings) | {"random_negatives": False}
    if options["training"] != "sequential":
        return options | {"steps": 1000, "per_class": 32, "lr": 0.01 if options["training"] == "joint" else 0.003}
    if settings.one_pair:
        return options | {"steps": (1000, 2000), "per_class": (1024, 64, 32), "lr": (0.1, 0.004)}
    first, middle = 400 * max(settings.levels - 1, 1), settings.levels - 2
    options["per_class"] = self_supervised.growing_batches(settings)
    if settings.levels > 3 and settings.shape.synonyms > 6:
        # Here a middle layer's patches say so little about the object that it must average over more, smaller steps.
        steps, lr = (first, *[1500] * (middle - 1), 2000, 600), (0.1, *[0.003] * middle, 0.006)
        return options | {"steps": steps, "lr": lr}
    return options | {"steps": (first, *[600] * middle, 400), "lr": (0.1, 0.006)}


fit = partial(self_supervised.fit, kind=Clapp)
