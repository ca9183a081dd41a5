"""Training on the objects' names, by cross-entropy. The rules differ in how the output's error reaches the layers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from neaw.adam import Adam, cosine
from neaw.rhm.layers import LinearLayer
from neaw.rhm.probe import error_rate
from neaw.rhm.ranks import Ranks
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings
from neaw.rhm.stack import Relay, Stack, Trace, backward, gradients

CHECK_EVERY, CHECK_SAMPLES, MAX_PRETRAINING = 20, 2000, 20000


class Batch(NamedTuple):
    """This rank's share of a batch, after the forward pass. The read-out is the last trace."""

    traces: list[Trace]
    targets: Tensor
    size: int
    """The samples on all ranks."""
    ranks: Ranks

    def error(self) -> Tensor:
        """The gradient of the mean cross-entropy at the output."""
        # The floor keeps denormals, which are slow, out of the backward products.
        return self.traces[-1].z.log_softmax(1).clamp_(min=-30).exp_().sub_(self.targets).div_(self.size)

    def propagate(self, feedback: list[Tensor], relay: Relay | None = None) -> list[Tensor]:
        return gradients(self.traces, backward(self.traces, self.error(), feedback, relay))

    def mean_masks(self) -> list[Tensor]:
        """`[T, C]` for each hidden layer: the share of the batch on which a neuron is active."""
        active = []
        for trace in self.traces[:-1]:
            mask = trace.z.sign()
            active.append((trace.by_sample(mask) if trace.rows is None else mask[trace.rows]).sum(0) / self.size)
        return self.ranks.sum(active)


Update = Callable[[Batch, list[Tensor]], list[Tensor]]
"""From a batch and the fixed feedback weights, this rank's part of what stands in for each weight's gradient."""


def exact(batch: Batch, _: list[Tensor]) -> list[Tensor]:
    return batch.propagate([trace.layer.weight for trace in batch.traces])


def shared_defaults(settings: Settings, pretrain: float) -> dict[str, Any]:
    return {"width": 5, "steps": 750 * max(settings.levels - 1, 1), "per_class": 32, "lr": 3e-3, "pretrain": pretrain}


def fit(run: Run, update: Update, dense: bool = False) -> None:
    """`dense` gives the first layer one row a sample, for rules that disturb each sample in its own way."""
    settings, network = run.settings, run.network
    hidden = run.add_relu_layers()
    top = (settings.arity ** (settings.levels - run.depth), hidden[-1].weight.shape[2], settings.shape.classes)
    network.readout = LinearLayer.random(top, run.generator).to(run.device)
    layers = [*hidden, network.readout]
    weights = [layer.weight for layer in layers]
    objects, batches = run.balanced_batches()
    targets = run.ranks.share(one_hot(objects, settings.shape.classes).to(weights[0].dtype))
    stack = Stack(layers, network.inputs(run.train.codewords), 0 if dense else len(objects))

    def step(adam: Adam, rule: Update, feedback: list[Tensor], factor: float = 1.0) -> None:
        batch = Batch(stack.forward(run.ranks.share(next(batches))), targets, len(objects), run.ranks)
        adam.step(run.ranks.sum(rule(batch, feedback)), factor)
        run.stepped()

    if settings.pretrain:
        adam = Adam(weights, settings.at("lr"))
        while _accuracy(run) < settings.pretrain:
            if run.step >= MAX_PRETRAINING:
                raise ValueError(
                    f"backprop has not reached a training accuracy of {settings.pretrain} in {run.step} steps; "
                    "lower pretrain, or raise width"
                )
            for _ in range(CHECK_EVERY):
                step(adam, exact, weights)
        feedback, run.switch_step = [weight.clone() for weight in weights], run.step
    else:
        feedback = [LinearLayer.random(w.shape, run.generator).weight.to(run.device) for w in weights]
    adam, steps = Adam(weights, settings.at("lr")), settings.at("steps")
    for number in range(steps):
        step(adam, update, feedback, cosine(number, steps))


def _accuracy(run: Run) -> float:
    codewords, objects = run.train[:CHECK_SAMPLES]
    # Averaged, so that rounding cannot make one rank stop before another.
    (error,) = run.ranks.sum([torch.tensor(error_rate(run.network(codewords), objects), device=run.device)])
    return 1 - error.item() / run.ranks.size
