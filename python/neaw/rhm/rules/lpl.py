"""LPL: pull a positive pair's activations together, while the channels keep their variance and stay decorrelated."""

from functools import partial
from typing import Any

from torch import Tensor

from neaw.rhm import self_supervised
from neaw.rhm.settings import Settings
from neaw_kernels import losses


class Lpl(self_supervised.Objective):
    def __call__(self, z: Tensor, **batch: Any) -> losses.LocalLoss:
        return losses.lpl_loss(z, decorrelation=self.settings.at("decorrelation", self.layer), **batch)


def defaults(settings: Settings) -> dict[str, Any]:
    options = self_supervised.shared_defaults(settings)
    if options["training"] != "sequential":
        return options | {
            "steps": 1000 * max(settings.levels - 1, 1),
            "per_class": 64,
            "lr": 0.01,
            "decorrelation": 2.0,
        }
    between = max(settings.levels - 2, 0)
    return options | {
        "steps": (500, 1500 if between else 1000),
        "per_class": (128, *[96] * between, 48),
        "lr": (0.03, 0.02),
        "decorrelation": (3.0 if between else 1.0, *[1.0] * between, 8.0),
    }


fit = partial(self_supervised.fit, kind=Lpl)
