"""A tiny classification task, and settings that learn it in a fraction of a second."""

from dataclasses import replace

import numpy as np

from neaw import Settings
from neaw.data import CloudDataset, Preprocessing, Split, prepare_clouds, resolve_preprocessing

NAMES = ["along x", "along y", "längs z"]
SMALL = {
    "widths": (12, 16, 24),
    "epochs": 3,
    "lr": 0.4,
    "hidden": (16,),
    "classifier_epochs": 40,
    "classifier_lr": 0.01,
}
SMALL_OPTIONS = [
    *("--widths", "12", "16", "24", "--epochs", "3", "--lr", "0.4"),
    *("--hidden", "16", "--classifier-epochs", "40", "--classifier-lr", "0.01"),
]


def small_settings(**changes):
    return replace(Settings(**SMALL), **changes)


def small_best(**changes):
    small = {"widths": (4, 8), "radii": (0.5, 1.0), "epochs": 1, "batch_size": 2, "hidden": (16,)}
    return Settings.from_preset("best", **small | {"classifier_lr": 0.01} | changes)


def rods(count, seed=0, points=32):
    """Clouds stretched along the axis that their label names, sorted by label, away from the origin."""
    rng = np.random.default_rng(seed)
    labels = np.sort(np.arange(count) % 3)
    stretch = 1 + 7 * np.eye(3)[labels]
    return rng.normal(size=(count, points, 3)) * stretch[:, None] + 50, labels


def rod_dataset(train=45, test=15):
    parts = rods(train, seed=0), rods(test, seed=1)
    preprocessing = resolve_preprocessing(parts[0][0], Preprocessing())
    splits = [Split(prepare_clouds(clouds, preprocessing), labels) for clouds, labels in parts]
    return CloudDataset(*splits, NAMES, preprocessing)


def write_rods(path, train=45, test=15):
    (train_points, train_labels), (test_points, test_labels) = rods(train, seed=0), rods(test, seed=1)
    arrays = {"train_points": train_points, "train_labels": train_labels}
    np.savez(path, **arrays, test_points=test_points, test_labels=test_labels, class_names=NAMES)
    return path
