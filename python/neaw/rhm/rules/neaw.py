"""The control with no sameness signal: winner-take-all convolutions under the plain NeAW rule."""

from typing import Any

import torch

from neaw.layers import WTAConv1d
from neaw.rhm.layers import WinnerLayer
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings

CLOUDS = 4
"""A batch's signals. Each is `per_class * n_c` patches end to end, drawn without regard to their objects."""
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
        conv = _convolution_on(layer, run)
        size = settings.at("per_class", number) * settings.shape.classes
        for _ in range(settings.at("steps", number)):
            mine = run.ranks.share(run.random_patches(inputs, CLOUDS * size).view(CLOUDS, size))
            signals = inputs.select(mine.view(-1)).dense().view(len(mine), size * settings.arity, conv.in_channels)
            conv.learn(signals.mT, settings.at("lr", number), check_finite=False)
            run.stepped()


def _convolution_on(layer: WinnerLayer, run: Run) -> WTAConv1d:
    """A convolution that learns in the memory of the layer's weight."""
    arity = run.settings.arity
    weight = layer.weight.unflatten(1, (arity, -1)).mT
    neurons, channels, _ = weight.shape
    conv = WTAConv1d(channels, neurons, arity, stride=arity, synchronize=run.ranks.size > 1, device="meta")
    conv.load_state_dict({"weight": weight}, assign=True)
    return conv
