"""LPL: pull a positive pair's activations together, while the channels keep their variance and stay decorrelated."""

from functools import partial
from typing import Any

from torch import Tensor

from neaw.rhm import self_supervised
from neaw.rhm.settings import Settings
from neaw_kernels import losses


class Lpl(self_supervised.Objective):
    bias = True

    def __call__(self, z: Tensor, **batch: Any) -> losses.LocalLoss:
        return losses.lpl_loss(z, decorrelation=self.settings.at("decorrelation", self.layer), **batch)


def defaults(settings: Settings) -> dict[str, Any]:
    options = self_supervised.shared_defaults(settings)
    if options["training"] != "sequential":
        return options | {"steps": 1000, "per_class": 32, "lr": 0.01, "decorrelation": 8.0}
    if settings.levels <= 2:
        return options | {"steps": (500, 1000), "per_class": (128, 32), "lr": (0.03, 0.02), "decorrelation": (1.0, 8.0)}
    return options | {
        "steps": (500, 1500),
        "per_class": (128, 96, 48),
        "lr": (0.03, 0.02),
        "decorrelation": (3.0, 1.0, 8.0),
    }


fit = partial(self_supervised.fit, kind=Lpl)
