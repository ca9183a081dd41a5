"""A whole training in memory: the encoder, then the classifier, then the scores."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from neaw.data import CloudDataset, Split
from neaw.distributed import resolve_device
from neaw.layers import Gate
from neaw.model.clouds import Clouds
from neaw.model.features import Activity, feature_blocks, measure_activity
from neaw.model.frame import fit_frame
from neaw.model.point_model import PointModel
from neaw.seeds import generator_for
from neaw.settings import Settings
from neaw.training.classifier import ClassifierTrainer
from neaw.training.encoder import EncoderTrainer
from neaw.training.trainer import Trainer


class LabelledClouds(NamedTuple):
    clouds: Clouds
    labels: Tensor  # -1 where there is none

    def select(self, positions: Tensor) -> "LabelledClouds":
        return LabelledClouds(self.clouds.select(positions), self.labels[positions])

    def with_labels(self) -> "LabelledClouds":
        return self.select(self.labels >= 0)


class Training:
    """Trains `model` on `dataset`. The encoder learns from every training cloud, the classifier from the labelled ones.

    `held_out` is the test set or, with `settings.validation`, a part of the training set that neither stage sees; the
    test set is then left untouched. With `data_parallel`, the ranks of the default process group share the encoder's
    steps, and each must pass the same data.
    """

    def __init__(
        self,
        dataset: CloudDataset,
        settings: Settings,
        device: torch.device | str | None = None,
        gate: Gate | None = None,
        data_parallel: bool = False,
    ) -> None:
        self.settings = settings
        device = resolve_device(device)
        self.train = _on_device(dataset.train, device)
        if settings.validation:
            validation = validation_mask(self.train.labels, settings.validation, settings.seed)
            self.train, self.held_out = self.train.select(~validation), self.train.select(validation)
        else:
            self.held_out = _on_device(dataset.test, device)
        self.model = PointModel(settings, dataset.preprocessing, _class_names(dataset, self.train), gate).to(device)
        if self.model.encoder.frame is not None and len(self.train.clouds):
            self.model.encoder.frame = fit_frame(self.train.clouds, dataset.preprocessing)
        self.encoder_trainer = EncoderTrainer(
            self.model.encoder, self.train.clouds, settings, data_parallel, dataset.preprocessing
        )
        self._untrained = copy.deepcopy(self.model.encoder, {id(gate): gate})

    @cached_property
    def classifier_trainer(self) -> ClassifierTrainer | None:
        """None without labels. It takes the encoder's features when first asked for."""
        if self.model.classifier is None:
            return None
        if self.encoder_trainer.epoch < self.encoder_trainer.epochs:
            raise ValueError("the encoder has epochs left; to probe it now, make a ClassifierTrainer of your own")
        clouds, labels = self.train.with_labels()
        copies = self._turned_copies(clouds) or [clouds]
        features = (block for each in copies for block in feature_blocks(self.model.encoder, each))
        return ClassifierTrainer(self.model.classifier, features, labels, self.settings, len(copies))

    def run(self, after_epoch: Callable[[Trainer], None] | None = None) -> Self:
        """Train both stages. `after_epoch` is given the trainer of the current one."""
        self.encoder_trainer.run(after_epoch)
        if self.classifier_trainer is not None:
            self.classifier_trainer.run(after_epoch)
        return self

    def activity(self) -> list[Activity]:
        """Each layer's activity on the held-out clouds, or on the training clouds if there are none."""
        return measure_activity(self.model.encoder, self._measured)

    @cached_property
    def initial_activity(self) -> list[Activity]:
        """`activity` before any learning."""
        return measure_activity(self._untrained, self._measured)

    def accuracy(self, part: LabelledClouds) -> float | None:
        """None where there is no classifier or no label."""
        clouds, labels = part.with_labels()
        if self.model.classifier is None or len(labels) == 0:
            return None
        return float((self.model.probabilities(clouds).argmax(1) == labels).double().mean())

    def metrics(self, activity: Sequence[Activity] | None = None) -> dict[str, Any]:
        """The scores, as plain JSON values. Pass `activity()` if you have it already."""
        last = (activity or self.activity())[-1]
        held_out = "validation" if self.settings.validation else "test"
        schedule, classifier_trainer = self.encoder_trainer.schedule, self.classifier_trainer
        return {
            "test_accuracy": None,
            f"{held_out}_accuracy": self.accuracy(self.held_out),
            "train_accuracy": None if classifier_trainer is None else classifier_trainer.accuracy(),
            "activity_variance": last.variance,
            "firing_variance": last.firing_variance,
            "live_neurons": last.live_neurons,
            "initial_activity_variance": self.initial_activity[-1].variance,
            "initial_live_neurons": self.initial_activity[-1].live_neurons,
            "train_clouds": len(self.train.clouds),
            f"{held_out}_clouds": len(self.held_out.clouds),
            "lr": schedule.lr,
            "encoder_steps": schedule.steps,
            "variance_by_epoch": self.encoder_trainer.history,
            "classifier_loss_by_epoch": [] if classifier_trainer is None else classifier_trainer.history,
        }

    def _turned_copies(self, clouds: Clouds) -> list[Clouds]:
        """A cloud's copies lie evenly around the circle, from a random start."""
        copies = min(self.settings.rotations, self.settings.classifier_epochs)  # an epoch takes only one
        start = torch.rand(len(clouds), generator=generator_for(self.settings.seed, "rotations"))
        return [clouds.turned(math.tau * (start + n / copies), self.model.preprocessing) for n in range(copies)]

    @property
    def _measured(self) -> Clouds:
        return self.held_out.clouds if len(self.held_out.clouds) else self.train.clouds


def validation_mask(labels: Tensor, share: float, seed: int) -> Tensor:
    """True for `share` of each class's clouds, drawn by `seed`. Every class keeps a cloud to train on."""
    order = torch.randperm(len(labels), generator=generator_for(seed, "validation"))
    mask = torch.zeros(len(labels), dtype=torch.bool)
    for label in labels[labels >= 0].unique():
        members = order[labels[order] == label]
        mask[members[: min(round(share * len(members)), len(members) - 1)]] = True
    if not mask.any():
        raise ValueError(f"a validation share of {share} holds no cloud; raise it, or give more labelled clouds")
    return mask


def _on_device(split: Split, device: torch.device) -> LabelledClouds:
    return LabelledClouds(Clouds(split.points, device), torch.tensor(split.labels, dtype=torch.int64))


def _class_names(dataset: CloudDataset, train: LabelledClouds) -> Sequence[Any]:
    present = train.with_labels().labels.unique()
    if len(present) == 1:
        raise ValueError(
            f"the labelled training clouds hold only one class, {dataset.class_names[int(present)]!r}; "
            "give at least two classes, or no labels to train the encoder alone"
        )
    return dataset.class_names if len(present) else ()
