"""A whole `neaw train --preset best` against ten epochs of the backpropagation baseline.

python bench/best_time.py modelnet40.npz
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from harness import race, report, table
from whole_run import timed_train

from neaw import Settings
from neaw.baselines import DenseEncoder, Descent, train_supervised
from neaw.data import load_dataset
from neaw.model.clouds import Clouds
from neaw.training import build_classifier

EPOCHS = 10
TIMED_CLOUDS = 320


def baseline_seconds(data: Path) -> dict[str, float]:
    """By the points of a cloud that a step sees."""
    dataset = load_dataset(data)
    rows = torch.randperm(len(dataset.train))[:TIMED_CLOUDS]
    clouds, labels = Clouds(dataset.train.points).select(rows), torch.tensor(dataset.train.labels)[rows]
    encoder = DenseEncoder()
    classifier = build_classifier(Settings(), encoder.out_features, len(dataset.class_names))
    contenders = {
        str(points): partial(train_supervised, encoder, classifier, clouds, labels, Descent(1, points=points))
        for points in (clouds.points_per_cloud, 256, 128, 64)
    }
    return {name: EPOCHS * len(dataset.train) / len(rows) * seconds for name, seconds in race(contenders, 3).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    run = timed_train(data, ["--preset", "best"])
    ours, accuracy = run["process_seconds"], run["test_accuracy"]
    rows = [["`neaw train --preset best`, from start-up to its files", f"{ours:.0f}", ""]]
    for points, seconds in baseline_seconds(data).items():
        rows.append(
            [f"{EPOCHS} epochs of backpropagation, {points} points a cloud", f"{seconds:.0f}", f"{seconds / ours:.1f}x"]
        )
    report(
        "best_time",
        f"The time of the preset best on {data.stem}",
        f"python bench/best_time.py {data.name}",
        f"One run, with a test accuracy of {accuracy:.2%}. Target: less time than {EPOCHS} epochs of backpropagation.",
        table(["", "seconds", "against ours"], rows),
        f"**The baseline's rows are estimates**: the median of three passes over {TIMED_CLOUDS} clouds, scaled to "
        f"{EPOCHS} epochs. Its start-up, loading and scoring are not counted, which favours it.",
    )


if __name__ == "__main__":
    main()
