"""What the accuracy benchmarks share: the data, the tenth of the labels, and runs that are stored so as to resume."""

import argparse
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from neaw import Settings
from neaw.data import CloudDataset, load_dataset
from neaw.experiments.sweep import open_sweep
from neaw.training import ClassifierTrainer, Training, build_classifier, extract_features
from neaw.training.pipeline import validation_mask

STORED = Path("runs/bench")
LABELLED = 0.1


def data_and_seeds(description: str, seeds: int = 3) -> tuple[Path, range]:
    """From the command line."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=seeds)
    arguments = parser.parse_args()
    return arguments.data, range(arguments.seeds)


@cache
def dataset(data: Path) -> CloudDataset:
    return load_dataset(data)


def hidden_labels(labels: Tensor, seed: int) -> Tensor:
    """True for all but a tenth of each class."""
    return validation_mask(labels, 1 - LABELLED, seed)


@dataclass(frozen=True)
class Features:
    """A trained encoder's, taken once for several classifiers."""

    train: Tensor
    train_labels: Tensor
    held_out: Tensor
    held_out_labels: Tensor

    @classmethod
    def of(cls, training: Training) -> Self:
        encoder, train, held_out = training.encoder_trainer.run().encoder, training.train, training.held_out
        features = [extract_features(encoder, part.clouds) for part in (train, held_out)]
        return cls(features[0], train.labels, features[1], held_out.labels)

    def score(
        self, settings: Settings, rows: Tensor | slice = slice(None), columns: Tensor | slice = slice(None)
    ) -> list[float]:
        """Train a classifier on part of the table. Returns its held-out accuracy and the classes' mean one, in %."""
        train, labels = self.train[rows][:, columns], self.held_out_labels
        classifier = build_classifier(settings, train.shape[1], int(self.train_labels.max()) + 1).to(train.device)
        ClassifierTrainer(classifier, train, self.train_labels[rows], settings).run()
        with torch.no_grad():
            right = 100 * (classifier(self.held_out[:, columns]).argmax(1).cpu() == labels).double()
        return [float(right.mean()), float((labels.bincount(right) / labels.bincount()).nanmean())]


def stored_runs(function: Callable[..., Any], jobs: Sequence[Mapping[str, Any]]) -> list[Any]:
    """`function(**job)` for each job. Results are kept in STORED; delete it after changing the code."""
    with open_sweep(STORED, lambda line: print(line, file=sys.stderr)) as sweep:
        return sweep.map(function, jobs)


def mean_and_each(scores: Sequence[float]) -> list[str]:
    return [f"{statistics.mean(scores):.2f}", ", ".join(f"{score:.2f}" for score in scores)]
