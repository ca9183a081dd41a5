"""Reading a finished run, and passing its model over the clouds that the report shows."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from neaw.data import CloudDataset, Split, load_dataset
from neaw.model.clouds import Clouds
from neaw.model.point_model import PointModel, load
from neaw.storage import METRICS_FILE
from neaw.training.pipeline import LabelledClouds, validation_mask
from neaw.training.run import METRICS_VERSION


@dataclass(frozen=True)
class Findings:
    metrics: dict[str, Any]
    model: PointModel
    data: str
    part: str
    """Which of the data's clouds are shown: "test", "validation" or "training"."""
    shown: LabelledClouds
    predictions: Tensor | None


def examine(folder: Path, data: str | None = None, device: str | None = "cpu") -> Findings:
    """`data` replaces the run's own data set, which may have moved."""
    metrics = _read_metrics(folder / METRICS_FILE)
    model, source = load(folder, device), data or metrics["data"]
    try:
        dataset = load_dataset(source or "the run's data", model.preprocessing)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error}; say where the data is with --data") from None

    def on_device(split: Split) -> LabelledClouds:
        return LabelledClouds(Clouds(split.points, model.encoder.device), _model_labels(split, dataset, model))

    if model.settings.validation:
        part, shown = "validation", on_device(dataset.train).select(_validation_rows(dataset, model, metrics))
    elif len(dataset.test):
        part, shown = "test", on_device(dataset.test)
    else:
        part, shown = "training", on_device(dataset.train)
    predictions = None if model.classifier is None else model.probabilities(shown.clouds).argmax(1)
    return Findings(metrics, model, source, part, shown, predictions)


def _read_metrics(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise FileNotFoundError(f"{file.parent} is no finished run of `neaw train`: it has no {file.name}")
    try:
        metrics = json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{file} is damaged ({error})") from None
    if not isinstance(metrics, dict) or "variance_by_epoch" not in metrics:
        raise ValueError(f"{file} was not written by `neaw train`")
    if metrics.get("version") != METRICS_VERSION:
        raise ValueError(f"{file} has version {metrics.get('version')}; this neaw-kernels reads {METRICS_VERSION}")
    return metrics


def _model_labels(split: Split, dataset: CloudDataset, model: PointModel) -> Tensor:
    """The labels in the model's numbering, matched by name."""
    if not model.class_names:
        return torch.full((len(split),), -1)
    numbers = {str(name): number for number, name in enumerate(model.class_names)}
    if unknown := [name for name in dataset.class_names if str(name) not in numbers]:
        raise ValueError(f"the data has classes that the model does not know, such as {unknown[0]!r}")
    return torch.tensor([*(numbers[str(name)] for name in dataset.class_names), -1])[torch.tensor(split.labels)]


def _validation_rows(dataset: CloudDataset, model: PointModel, metrics: dict[str, Any]) -> Tensor:
    # Clouds given with --unlabelled followed the data set's own when the split was drawn.
    extra = max(0, metrics["train_clouds"] + metrics["validation_clouds"] - len(dataset.train))
    labels = torch.cat([torch.tensor(dataset.train.labels), torch.full((extra,), -1)])
    return validation_mask(labels, model.settings.validation, model.settings.seed).nonzero().flatten()
