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


class ClassifierTrainer(Trainer):
    """Trains `classifier` in place with Adam on the cross-entropy. `history` holds each epoch's mean loss.

    `features` is `[M, K]`, or its blocks of rows in order; `feature_scale` is set so that the largest becomes 1. A
    column that is 0 throughout gives its weights no gradient, so it is left out with no change to the result.
    """

    stage = "classifier"
    measure = "loss"

    def __init__(
        self,
        classifier: Classifier,
        features: Tensor | Iterable[Tensor],
        labels: Tensor | np.ndarray,
        settings: Settings,
    ) -> None:
        first, *others = classifier.parameters()
        super().__init__(settings.classifier_epochs, settings.seed, first.device)
        self.classifier = classifier
        self._settings = settings
        self._columns, self._features = _live_columns([features] if isinstance(features, Tensor) else features, first)
        self._labels = torch.asarray(labels, dtype=torch.int64, device=first.device, copy=True)
        if len(self._features) == 0 or self._labels.shape != (len(self._features),):
            raise ValueError(f"got labels of shape {list(labels.shape)} for {len(self._features)} rows of features")
        if self._labels.min() < 0 or self._labels.max() >= classifier.classes:
            raise ValueError(f"labels must lie between 0 and {classifier.classes - 1}")
        largest = float(torch.linalg.vector_norm(self._features, math.inf)) if self._features.numel() else 1.0
        if not math.isfinite(largest):
            raise ValueError("the features hold NaN or inf")
        self._features *= classifier.feature_scale.fill_(1 / largest)
        self._adam = FlatAdam([first[:, self._columns], *others])

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"parameters": self._adam.flat, "mean": self._adam.mean, "square": self._adam.square}

    def run(self, after_epoch: Callable[[Self], None] | None = None) -> Self:
        self._update_classifier()  # A resumed state may have no epoch left to run.
        return super().run(after_epoch)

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
                features, labels = self._features.index_select(0, block), self._labels[block]
                drop_out(features, self._settings.classifier_dropout, generator)
                targets = functional.one_hot(labels, self.classifier.classes).to(features.dtype)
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
