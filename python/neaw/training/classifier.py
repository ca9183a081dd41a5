"""Supervised training of the classifier on a frozen encoder's features."""

import math
from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neaw.adam import cosine
from neaw.model.classifier import Classifier
from neaw.settings import Settings
from neaw.training.backprop import Backprop, FlatAdam
from neaw.training.cpu_steps import cpu_steps, runs_natively
from neaw.training.trainer import Trainer

BATCHES_PER_BLOCK = 128
DEVIATION_FLOOR = 0.1
"""This share of the mean standard deviation is added to each, so that a feature that is nearly constant stays small."""


class ClassifierTrainer(Trainer):
    """Trains `classifier` in place with Adam on the cross-entropy. `history` holds each epoch's mean loss.

    `features` is `[M, K]`, or its blocks of rows in order; the classifier's scaling is fitted to them. A column that is
    0 throughout gives its weights no gradient, so it is left out with no change to the result. With `copies`, there are
    that many such tables, one after the other, and each epoch takes the next copy of every cloud.
    """

    stage = "classifier"
    measure = "loss"

    def __init__(
        self,
        classifier: Classifier,
        features: Tensor | Iterable[Tensor],
        labels: Tensor | np.ndarray,
        settings: Settings,
        copies: int = 1,
    ) -> None:
        first, *others = classifier.parameters()
        super().__init__(settings.classifier_epochs, settings.seed, first.device)
        self.classifier = classifier
        self._settings, self._copies = settings, copies
        self._columns, self._features = _live_columns([features] if isinstance(features, Tensor) else features, first)
        self._labels = torch.asarray(labels, dtype=torch.int64, device=first.device, copy=True)
        if len(self._features) == 0 or self._labels.ndim != 1 or len(self._labels) * copies != len(self._features):
            raise ValueError(f"got labels of shape {list(labels.shape)} for {len(self._features)} rows of features")
        if self._labels.min() < 0 or self._labels.max() >= classifier.classes:
            raise ValueError(f"labels must lie between 0 and {classifier.classes - 1}")
        largest = float(torch.linalg.vector_norm(self._features, math.inf)) if self._features.numel() else 1.0
        if not math.isfinite(largest):
            raise ValueError("the features hold NaN or inf")
        if classifier.feature_mean is None:
            self._features *= classifier.feature_scale.fill_(1 / largest)
        else:
            self._standardise(classifier.feature_mean, classifier.feature_scale)
        self._adam = FlatAdam([first[:, self._columns], *others])

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"parameters": self._adam.flat, "mean": self._adam.mean, "square": self._adam.square}

    def run(self, after_epoch: Callable[[Self], None] | None = None) -> Self:
        self._update_classifier()  # A resumed state may have no epoch left to run.
        return super().run(after_epoch)

    @torch.no_grad()
    def accuracy(self) -> float:
        """The classifier's, on the features that it is trained on."""
        weight, bias, *_ = self._adam.parameters
        blocks = (functional.linear(block, weight, bias) for block in self._features.split(4096))
        guesses = torch.cat([self.classifier.layers[1:](block).argmax(1) for block in blocks])
        return float((guesses == self._labels.repeat(self._copies)).double().mean())

    def _standardise(self, mean: Tensor, scale: Tensor) -> None:
        centre = self._features.mean(0)
        self._features -= centre
        squares = sum((block.square().sum(0) for block in self._features.split(1024)), torch.zeros_like(centre))
        deviation = (squares / len(self._features)).sqrt()
        factor = torch.where(deviation > 0, 1 / (deviation + DEVIATION_FLOOR * deviation.mean()), 0)
        self._features *= factor
        # A feature that never varied has untrained weights, so it must not count later either.
        mean.zero_()[self._columns], scale.zero_()[self._columns] = centre, factor

    def _train_epoch(self, generator: torch.Generator) -> float:
        batch_size, rows = self._settings.classifier_batch_size, len(self._labels)
        step = self.epoch * math.ceil(rows / batch_size)
        order = torch.randperm(rows, generator=generator).to(self._labels.device)
        lr, total_loss = self._settings.classifier_lr, 0.0
        if self._settings.classifier_schedule == "cosine":
            lr *= cosine(self.epoch, self._settings.classifier_epochs)
        steps = cpu_steps if runs_natively(self._adam.flat, min(batch_size, rows)) else torch_steps
        with torch.inference_mode(), torch.autocast(order.device.type, enabled=False):
            for block in order.split(batch_size * BATCHES_PER_BLOCK):
                copy = (block + self.epoch) % self._copies
                features, labels = self._features.index_select(0, copy * rows + block), self._labels[block]
                drop_out(features, self._settings.classifier_dropout, generator)
                targets = functional.one_hot(labels, self.classifier.classes).to(features.dtype)
                targets.lerp_(targets.new_tensor(1 / self.classifier.classes), self._settings.classifier_smoothing)
                total_loss += steps(self._adam, features, targets, batch_size, lr, step)
                step += BATCHES_PER_BLOCK
        if not math.isfinite(total_loss):
            raise ValueError(f"the classifier diverged in epoch {self.epoch + 1}; lower its rate")
        self._update_classifier()
        return total_loss / rows

    @torch.no_grad()
    def _update_classifier(self) -> None:
        first, *others = self.classifier.parameters()
        first.index_copy_(1, self._columns, self._adam.parameters[0])
        for parameter, trained in zip(others, self._adam.parameters[1:], strict=True):
            parameter.copy_(trained)


def torch_steps(
    adam: FlatAdam, features: Tensor, targets: Tensor, batch_size: int, lr: float, steps_before: int
) -> float:
    """`cpu_steps` for any device."""
    backprop, logits = Backprop(adam.parameters, adam.grads), []
    batches = zip(features.split(batch_size), targets.split(batch_size), strict=True)
    for step, (x, target) in enumerate(batches, steps_before + 1):
        logits.append(backprop(x, target))
        adam.step(lr, step)
    return float(functional.cross_entropy(torch.cat(logits), targets, reduction="sum"))


def drop_out(features: Tensor, share: float, generator: torch.Generator) -> None:
    """Dropout in place, with `share` rounded down to 1/256ths: a random byte an entry is far cheaper than a float."""
    dropped = int(share * 256)
    if dropped:
        words = torch.empty(math.ceil(features.numel() / 8), dtype=torch.int64).random_(
            -(2**63), None, generator=generator
        )
        draws = words.view(torch.uint8)[: features.numel()].view(features.shape).to(features.device)
        features.mul_(draws.ge_(dropped)).mul_(256 / (256 - dropped))


def _live_columns(blocks: Iterable[Tensor], weight: Tensor) -> tuple[Tensor, Tensor]:
    """The columns that are not 0 throughout, and the features in those columns. Holds only one full block at a time."""
    live = weight.new_zeros(weight.shape[1], dtype=torch.bool)
    kept = []
    for block in blocks:
        if block.ndim != 2 or block.shape[1] != len(live):
            raise ValueError(f"the classifier takes features of shape [M, {len(live)}], not {list(block.shape)}")
        block = block.detach().to(weight)
        used = block.any(0)
        live |= used
        kept.append((used, block[:, used]))
    end = sum(len(values) for _, values in kept)
    features = weight.new_empty(end, int(live.sum()))
    while kept:  # Last first, so that each block's memory is given back as the table's is taken up.
        used, values = kept.pop()
        features[end - len(values) : end].zero_()[:, used[live]] = values
        end -= len(values)
    return live.nonzero().squeeze(1), features
