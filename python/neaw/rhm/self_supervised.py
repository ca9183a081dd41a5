"""Training by a loss that compares samples: on every layer alone, or on the top layer with backpropagation."""

from collections.abc import Sequence
from math import isqrt
from typing import Any, ClassVar

import torch
from torch import Tensor

from neaw.adam import Adam, cosine
from neaw.rhm.layers import Layer
from neaw.rhm.patches import DistinctPatches
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings
from neaw.rhm.stack import Stack, Trace, backward, gradients
from neaw_kernels.losses import LocalLoss


class Objective:
    """One layer's loss, and the parameter that only the loss uses."""

    negatives: ClassVar[bool] = False
    parameter_rate: float = 0.0
    """The parameter's learning rate, relative to the layer's."""

    def __init__(self, run: Run, layer: int) -> None:
        self.settings, self.layer = run.settings, layer
        positions = run.settings.arity ** (run.settings.levels - layer - 1)
        initial = self.initial(positions, run.settings.at("channels", layer), run.generator)
        self.parameters = [] if initial is None else [initial.to(run.device)]

    def initial(self, positions: int, channels: int, generator: torch.Generator) -> Tensor | None:
        return None

    def __call__(self, z: Tensor, **batch: Any) -> LocalLoss:
        raise NotImplementedError


class Learner:
    """Steps of some consecutive layers, the first of which is number `first` and reads `inputs`."""

    def __init__(
        self, run: Run, kind: type[Objective], layers: Sequence[Layer], first: int, inputs: DistinctPatches
    ) -> None:
        self.run, self.with_negatives = run, kind.negatives
        self.end_to_end = run.settings.training == "end-to-end"
        self.objects, self.batches = run.balanced_batches(first)
        size = len(self.objects)
        # A table's loss costs its rows squared, which single pairs of samples soon undercut.
        table_limit = min(size, isqrt(size * layers[0].weight.shape[2])) if run.settings.one_pair else size
        self.stack = Stack(layers, inputs, table_limit)
        numbers = range(first, first + len(layers))
        self.objectives = [kind(run, number) for number in (numbers[-1:] if self.end_to_end else numbers)]
        lr = run.settings.at("lr", first)
        self.layer_adam = Adam([tensor for layer in layers for tensor in layer.learned], lr)
        self.loss_adam = Adam(
            [t for each in self.objectives for t in each.parameters], lr * self.objectives[0].parameter_rate
        )
        self._per_class = run.settings.at("per_class", first)

    def step(self, factor: float = 1.0) -> None:
        of_layers, of_losses = self.gradients(next(self.batches))
        self.layer_adam.step(of_layers, factor)
        self.loss_adam.step(of_losses, factor)

    def gradients(self, samples: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The gradients of the layers and of the losses' parameters on the global batch `samples`."""
        ranks, sameness = self.run.ranks, self.sameness()
        traces = self.stack.forward(ranks.share(samples))
        judged = zip(self.objectives, traces[-len(self.objectives) :], strict=True)
        signals, parameters = zip(*(self._judge(*each, sameness) for each in judged), strict=True)
        if self.end_to_end:
            deltas = backward(traces, signals[0], [trace.layer.weight for trace in traces])
        else:
            deltas = [trace.masked(signal) for trace, signal in zip(traces, signals, strict=True)]
        of_layers = gradients(traces, deltas)
        summed = ranks.sum(of_layers + [gradient for gradient in parameters if gradient is not None])
        return summed[: len(of_layers)], summed[len(of_layers) :]

    def _judge(self, objective: Objective, trace: Trace, sameness: dict[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """This rank's part of the gradients at a layer's output and at the loss's parameter."""
        ranks, total = self.run.ranks, len(self.objects)
        if trace.rows is None:
            z = ranks.gather(trace.by_sample(trace.z), total)
            _, signal, parameter = objective(z.transpose(0, 1), **sameness, check_finite=False)
            signal = ranks.share(signal.transpose(0, 1))
        else:
            rows = ranks.gather(trace.rows, total)
            _, signal, parameter = objective(trace.z, rows=rows.T, **sameness, check_finite=False)
        if ranks.size > 1:  # every rank has computed these in full
            signal = signal if trace.rows is None else signal / ranks.size
            parameter = None if parameter is None else parameter / ranks.size
        return signal, parameter

    def sameness(self) -> dict[str, Tensor]:
        """The next batch's groups or pairs, as the losses take them."""
        settings, size, per_class = self.run.settings, len(self.objects), self._per_class
        if not settings.one_pair:
            return {"groups": self.objects}
        # The batch lists one object after another, each in random order: a sample's neighbour is a random partner.
        sample = torch.arange(size)
        start = sample - sample % per_class
        others = {"positives": start + (sample + 1) % per_class}
        if self.with_negatives:
            skipped = 1 if settings.random_negatives else per_class
            beyond = torch.randint(skipped, size, (size,), generator=self.run.generator)
            others["negatives"] = ((sample if settings.random_negatives else start) + beyond) % size
        return {name: torch.stack([sample, other], 1).to(self.run.device) for name, other in others.items()}


def shared_defaults(settings: Settings) -> dict[str, Any]:
    return {"width": 5, "training": settings.training or "sequential", "one_pair": False}


def growing_batches(settings: Settings) -> tuple[int, ...]:
    """Samples of each object, by layer. A patch says less about the object the lower it is, so batches grow downward.

    The first layer only counts its batch, so it can afford a large one.
    """
    first = min(max(32 * settings.shape.synonyms ** (settings.levels - 2), 128), 4096)
    return int(first), *({1: 32, 2: 32, 3: 96}.get(height, 512) for height in range(settings.levels - 1, 0, -1))


def fit(run: Run, kind: type[Objective]) -> None:
    if len(run.train.present_objects) < 2:
        raise ValueError("all training samples show one object; raise train_size")
    layers = run.add_relu_layers(bias=True)
    sequential = run.settings.training == "sequential"
    for first, inputs in run.layer_by_layer():
        learner = Learner(run, kind, layers[first : first + 1] if sequential else layers, first, inputs)
        steps = run.settings.at("steps", first)
        for step in range(steps):
            learner.step(cosine(step, steps))
            run.stepped()
        if not sequential:
            break
