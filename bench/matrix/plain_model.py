"""The paper's model in plain PyTorch: the eager reference of the estimator and, as a script, of the commands."""

import json
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from bench.matrix import plain

WIDTHS, HIDDEN = (3, 64, 128, 1024), (1024, 512, 256)
BATCH, CLASSIFIER_BATCH, MOVEMENT = 4, 32, 0.487
EPOCHS, CLASSIFIER_EPOCHS = 1, 10  # a short run, which start-up weighs on most


def in_unit_ball(clouds: np.ndarray) -> Tensor:
    x = torch.from_numpy(clouds)
    x = x - (x.amax(1, keepdim=True) + x.amin(1, keepdim=True)) / 2
    return x / x.norm(dim=2).amax(1)[:, None, None]


def new_classifier(classes: int) -> nn.Sequential:
    blocks = [(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU()) for inputs, outputs in pairwise(HIDDEN)]
    return nn.Sequential(*(module for block in blocks for module in block), nn.Linear(HIDDEN[-1], classes))


class Model:
    def __init__(self, compiled: bool = False) -> None:
        pairs = BATCH * 1024 * WIDTHS[-1]
        self._step: Callable[..., Any] = plain.prepared(plain.step, compiled, pairs)
        self._encode: Callable[..., Any] = plain.prepared(plain.encode, compiled, pairs)

    def load(self, tensors: dict[str, Tensor]) -> "Model":
        """From the `state_dict` of a `PointModel`."""
        self.weights = [tensors[f"encoder.layers.{layer}.weight"] for layer in range(len(WIDTHS) - 1)]
        prefix = "classifier.layers."
        head = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
        self.classifier, self.scale = new_classifier(len(head["6.bias"])), tensors["classifier.feature_scale"]
        self.classifier.load_state_dict(head)
        return self

    def fit(self, clouds: np.ndarray, labels: np.ndarray) -> "Model":
        x, y = in_unit_ball(clouds), torch.from_numpy(labels)
        self.weights = [nn.Linear(inputs, neurons).weight.detach() for inputs, neurons in pairwise(WIDTHS)]
        lr = MOVEMENT * x.shape[1] * BATCH / (EPOCHS * len(x))
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(x)).split(BATCH):
                self._step(x[batch], None, None, self.weights, "neaw", lr)
        features = self._features(x)
        self.classifier, self.scale = new_classifier(int(y.max()) + 1), features.square().mean().rsqrt()
        optimiser = torch.optim.Adam(self.classifier.parameters(), fused=True)
        for _ in range(CLASSIFIER_EPOCHS):
            for batch in torch.randperm(len(x)).split(CLASSIFIER_BATCH):
                optimiser.zero_grad()
                logits = self.classifier(nn.functional.dropout(features[batch] * self.scale))
                nn.functional.cross_entropy(logits, y[batch]).backward()
                optimiser.step()
        return self

    def _features(self, x: Tensor) -> Tensor:
        return torch.cat([self._encode(block, None, None, self.weights) for block in x.split(BATCH)])

    def transform(self, clouds: np.ndarray) -> np.ndarray:
        return self._features(in_unit_ball(clouds)).numpy()

    @torch.no_grad()
    def predict_proba(self, clouds: np.ndarray) -> np.ndarray:
        return self.classifier(self._features(in_unit_ball(clouds)) * self.scale).softmax(1).numpy()


def train(data: str, out: str) -> None:
    arrays = np.load(data)
    model = Model().fit(arrays["train_points"], arrays["train_labels"])
    right = model.predict_proba(arrays["test_points"]).argmax(1) == arrays["test_labels"]
    torch.save([model.weights, model.scale, model.classifier.state_dict()], Path(out, "model.pt"))
    Path(out, "metrics.json").write_text(json.dumps({"test_accuracy": right.mean()}))


def _read(run: str, folder: str) -> tuple[Model, Sequence[Path], np.ndarray]:
    files = sorted(Path(folder).iterdir())
    model = Model().load(safetensors.torch.load_file(Path(run, "model.safetensors")))
    return model, files, np.stack([np.load(file) for file in files])


def predict(run: str, folder: str) -> None:
    model, files, clouds = _read(run, folder)
    for file, probabilities in zip(files, model.predict_proba(clouds), strict=True):
        print(file, probabilities.argmax(), f"{probabilities.max():.4f}", sep="\t")


def embed(run: str, folder: str, out: str) -> None:
    model, _, clouds = _read(run, folder)
    np.savez(out, features=model.transform(clouds))


if __name__ == "__main__":
    {"train": train, "predict": predict, "embed": embed}[sys.argv[1]](*sys.argv[2:])
