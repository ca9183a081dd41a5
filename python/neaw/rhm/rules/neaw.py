"""The control with no sameness signal: winner-take-all layers under the plain NeAW rule, on clouds of patches."""

from typing import Any

import torch

import neaw_kernels as nk
from neaw.rhm.layers import WinnerLayer
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings

CLOUDS = 4
"""A batch's clouds. Each has `per_class * n_c` patches, drawn without regard to their objects."""
MOVEMENT = 0.5
"""The default `lr * steps / cloud size`: enough to even out the neurons' activity, and little enough not to harm."""


def defaults(settings: Settings) -> dict[str, Any]:
    steps, per_class = settings.steps or (400,), settings.per_class or (64,)
    lr = MOVEMENT * per_class[0] * settings.shape.classes / max(steps[0], 1)
    return {"width": 5, "steps": steps, "per_class": per_class, "lr": lr}


def fit(run: Run) -> None:
    settings = run.settings
    for number, inputs in run.layer_by_layer():
        shape = (settings.at("channels", number), settings.arity * inputs.table.shape[1])
        directions = torch.nn.functional.normalize(torch.randn(shape, generator=run.generator))
        layer = WinnerLayer(directions)  # equal norms, so that no neuron starts dead
        run.network.add(layer)
        size = settings.at("per_class", number) * settings.shape.classes
        for _ in range(settings.at("steps", number)):
            mine = run.ranks.share(run.random_patches(inputs, CLOUDS * size).view(CLOUDS, size))
            clouds = inputs.select(mine.view(-1)).dense().view(len(mine), size, shape[1])
            changes, _, _ = nk.stack_delta(clouds, [layer.weight], check_finite=False)
            nk.apply_delta([layer.weight], run.ranks.sum(changes), CLOUDS, settings.at("lr", number))
            run.stepped()
