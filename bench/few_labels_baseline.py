"""The backpropagation baseline on a tenth of the labels: its recipe is chosen on validation clouds, then tested.

python bench/few_labels_baseline.py modelnet40.npz

The validation clouds are training clouds whose labels the tenth leaves out. bench/best_accuracy.py
draws the same tenths.
"""

from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from harness import report, table
from torch import Tensor, nn
from torch.nn import functional
from trials import data_and_seeds, dataset, hidden_labels, mean_and_each, stored_runs

from neaw import Settings
from neaw.baselines import DenseEncoder, Descent, train_supervised
from neaw.data import Split
from neaw.model.clouds import Clouds
from neaw.seeds import generator_for
from neaw.training import build_classifier
from neaw.training.pipeline import LabelledClouds

VALIDATION_CLOUDS = 2000


@dataclass(frozen=True)
class Recipe:
    epochs: int = 100
    lr: float = 1e-3
    points: int = 64
    smoothing: float = 0.2
    stretch: float = 0.0
    """In each step, each axis of a cloud is scaled by up to this share."""


# Each round varies the best recipe so far.
ROUNDS: list[list[dict[str, Any]]] = [
    [{}, {"lr": 3e-4}, {"lr": 3e-3}],
    [{"smoothing": 0.0}, {"stretch": 0.2}],
    [{"points": 256}, {"epochs": 300}],
]


class Stretched(DenseEncoder):
    stretch = 0.0

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x * torch.empty(len(x), 1, 3).uniform_(1 - self.stretch, 1 + self.stretch))


def labelled(split: Split) -> LabelledClouds:
    return LabelledClouds(Clouds(split.points), torch.tensor(split.labels))


@cache
def trained(data: Path, recipe: Recipe, seed: int) -> tuple[DenseEncoder, nn.Module]:
    train, classes = labelled(dataset(data).train), len(dataset(data).class_names)
    clouds, labels = train.select(~hidden_labels(train.labels, seed))
    torch.manual_seed(seed)
    encoder = Stretched(generator=generator_for(seed, "encoder"))
    classifier = build_classifier(Settings(seed=seed), encoder.out_features, classes)
    targets = functional.one_hot(labels, classes) * (1 - recipe.smoothing) + recipe.smoothing / classes
    encoder.stretch = recipe.stretch
    train_supervised(
        encoder, classifier, clouds, targets, Descent(recipe.epochs, recipe.lr, points=recipe.points, seed=seed)
    )
    encoder.stretch = 0.0
    return encoder, classifier


def accuracies(data: Path, part: str, sizes: list[int], seed: int, **recipe: Any) -> list[float]:
    """In %, on each of `sizes` points a cloud."""
    encoder, classifier = trained(data, Recipe(**recipe), seed)
    if part == "test":
        clouds, labels = labelled(dataset(data).test)
    else:
        train = labelled(dataset(data).train)
        others = hidden_labels(train.labels, seed).nonzero().flatten()
        clouds, labels = train.select(
            others[torch.randperm(len(others), generator=generator_for(0))[:VALIDATION_CLOUDS]]
        )
    generator = generator_for(seed, "scored points")
    with torch.no_grad():
        guesses = [classifier(encoder.features(clouds, size, generator)).argmax(1) for size in sizes]
    return [100 * float((guess == labels).double().mean()) for guess in guesses]


def main() -> None:
    data, seeds = data_and_seeds(__doc__)

    def job(part: str, recipe: Recipe, sizes: list[int], seed: int = 0) -> dict[str, Any]:
        return {"data": data, "part": part, "sizes": sizes, "seed": seed, **asdict(recipe)}

    best, scored_points = Recipe(), 0
    tried: dict[tuple[Recipe, int], float] = {}
    for changes in ROUNDS:
        for recipe in [replace(best, **change) for change in changes]:
            sizes = [recipe.points, 2 * recipe.points, 4 * recipe.points]
            (figures,) = stored_runs(accuracies, [job("validation", recipe, sizes)])
            tried |= {(recipe, size): figure for size, figure in zip(sizes, figures, strict=True)}
        best, scored_points = max(tried, key=tried.__getitem__)

    tests = stored_runs(accuracies, [job("test", best, [scored_points], seed) for seed in seeds])
    mean, each = mean_and_each([score for (score,) in tests])
    search = [
        [*asdict(recipe).values(), *(f"{figure:.1f}" for (other, _), figure in tried.items() if other == recipe)]
        for recipe in dict.fromkeys(recipe for recipe, _ in tried)
    ]
    header = ["epochs", "rate", "points a step", "label smoothing", "stretch", "on as many points", "on 2x", "on 4x"]
    report(
        "few_labels_baseline",
        f"Backpropagation on a tenth of {data.stem}'s labels",
        f"python bench/few_labels_baseline.py {data.name}",
        f"Accuracy in % on {VALIDATION_CLOUDS} validation clouds:",
        table(header, search),
        f"The best of these, scored on {scored_points} points, has a test accuracy of **{mean}%** (by seed: {each}).",
    )


if __name__ == "__main__":
    main()
