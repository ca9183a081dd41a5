"""One training and its scores: the unit that the sweep runner stores, and that figures share."""

from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from neaw.data import Preprocessing, load_dataset
from neaw.distributed import resolve_device
from neaw.model.clouds import Clouds
from neaw.settings import Settings
from neaw.training.pipeline import LabelledClouds, validation_mask
from neaw_kernels import RULE_NAMES

UNTRAINED = "untrained"
BY_GRADIENT = ("backprop", "autoencoder")
BASELINES = (*BY_GRADIENT, "no-wta")
VALIDATION = 0.2
_SETTINGS = (
    *("seed", "init", "widths", "movement", "lr", "a", "b"),
    *("hidden", "classifier_epochs", "classifier_lr", "classifier_schedule"),
)
"""The fields that mean the same in a `Trial` and in `Settings`."""


@dataclass(frozen=True)
class Trial:
    data: Path | str
    method: str = "neaw"
    """A rule, "untrained", or one of the baselines."""
    init: str = "linear"
    seed: int = 0
    validation: bool = False
    """Score a fifth of the training clouds, in place of the test set."""
    share: float = 1.0
    """Of each class's remaining training clouds."""
    points: int | None = None
    scaling: str = "ball"
    device: str = "cpu"

    widths: tuple[int, ...] = Settings.widths
    epochs: int = Settings.epochs
    movement: float = Settings.movement
    lr: float | None = None
    """A literal rate, in place of the one that gives `movement`."""
    a: float = 1.0
    b: float = 1.0
    activity: str = "wins"

    hidden: tuple[int, ...] = Settings.hidden
    classifier_epochs: int = Settings.classifier_epochs
    classifier_lr: float = Settings.classifier_lr
    classifier_schedule: str = Settings.classifier_schedule
    readout: str = "plain"
    """What the classifier gets: the "plain" features, with "dropout" of half, or each "rescaled" to [0, 1]."""

    baseline_lr: float = 1e-3
    baseline_points: int | None = None
    """A baseline sees this many random points of each cloud."""
    whole_clouds: bool = False
    """Once its encoder is trained, it sees all the points."""

    def as_job(self) -> dict[str, Any]:
        """The fields that depart from the defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    @property
    def settings(self) -> Settings:
        shared = {name: getattr(self, name) for name in _SETTINGS}
        own: dict[str, Any] = {
            "rule": self.method if self.method in RULE_NAMES else "neaw",
            "epochs": 0 if self.method == UNTRAINED else self.epochs,
            "validation": VALIDATION * self.validation,
            "classifier_dropout": 0.5 * (self.readout == "dropout"),
        }
        return Settings(**(shared | own))

    @property
    def scored_points(self) -> int | None:
        return None if self.whole_clouds else self.baseline_points

    def load(self) -> "Parts":
        train, held_out, names = load_splits(self.data, self.points, self.scaling, self.device)
        if self.validation:
            mask = validation_mask(train.labels, VALIDATION, self.seed)
            train, held_out = train.select(~mask), train.select(mask)
        if self.share < 1:
            train = train.select(~validation_mask(train.labels, 1 - self.share, self.seed))
        return Parts(train, held_out, names)


class Parts(NamedTuple):
    train: LabelledClouds
    held_out: LabelledClouds
    class_names: list[str]


@lru_cache(maxsize=2)
def load_splits(data: Path | str, points: int | None, scaling: str, device: str) -> Parts:
    dataset = load_dataset(data, Preprocessing(points, scaling=scaling))
    train, test = (
        LabelledClouds(Clouds(split.points, resolve_device(device)), torch.tensor(split.labels)).with_labels()
        for split in (dataset.train, dataset.test)
    )
    if len(train.labels.unique()) < 2 or len(test.labels) == 0:
        raise ValueError(f"{data} needs labelled training clouds of at least two classes, and labelled test clouds")
    return Parts(train, test, dataset.class_names)
