"""The whole `neaw train`, from the start of its process to the end, against the same recipe in plain PyTorch.

Plain PyTorch needs about half an hour for ModelNet10, so a slice of its steps is timed and scaled up.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from baselines import dense_step, paper_weights
from classifier import plain_epoch
from harness import race, report, table

from neaw import Settings
from neaw.data import CloudDataset, load_dataset
from neaw.training import build_classifier

TARGET = 40


def timed_train(data: Path, options: list[str]) -> dict:
    """The metrics of `neaw train`, and its process's seconds. It starts with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "neaw", "train", "--device", "cpu", *options]
        paths = ["--data", data, "--out", f"{folder}/run"]
        start = time.perf_counter()
        subprocess.run([*command, *paths], env=os.environ | {"NEAW_CACHE_DIR": f"{folder}/cache"}, check=True)
        seconds = time.perf_counter() - start
        return json.loads(Path(folder, "run/metrics.json").read_text()) | {"process_seconds": seconds}


def our_run(dataset: CloudDataset, options: list[str]) -> dict:
    """`timed_train` from an .npz file."""
    with tempfile.TemporaryDirectory() as folder:
        splits = {"train": dataset.train, "test": dataset.test}
        arrays = {f"{name}_{key}": getattr(splits[name], key) for name in splits for key in ("points", "labels")}
        np.savez(Path(folder, "data.npz"), **arrays)
        return timed_train(Path(folder, "data.npz"), options)


def plain_slices(dataset: CloudDataset, settings: Settings, lr: float, compiled: bool) -> dict[str, float]:
    """The seconds of an encoder step, eager and perhaps compiled, and of a classifier epoch."""
    points, labels = torch.tensor(dataset.train.points), torch.tensor(dataset.train.labels)
    order = torch.randperm(len(points)).split(settings.batch_size)[:-1]  # the last batch may be short

    def stepper(step):
        weights, batches = paper_weights(), itertools.cycle(order)
        return lambda: step(points[next(batches)], weights, lr)

    features = torch.rand(len(points), settings.widths[-1])  # a dense product takes as long on any values
    classifier = build_classifier(settings, features.shape[1], len(dataset.class_names))
    contenders = {"eager": stepper(dense_step), "classifier": plain_epoch(classifier, features, labels, fused=True)}
    return race(contenders | ({"compiled": stepper(torch.compile(dense_step))} if compiled else {}), 5, 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="ModelNet10, as `neaw train --data` takes it")
    parser.add_argument("--runs", type=int, default=3, help="of `neaw train`; the median counts")
    parser.add_argument("--epochs", type=int, default=Settings.epochs)
    parser.add_argument("--classifier-epochs", type=int, default=Settings.classifier_epochs)
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    settings = Settings(epochs=arguments.epochs, classifier_epochs=arguments.classifier_epochs)
    options = ["--epochs", str(settings.epochs), "--classifier-epochs", str(settings.classifier_epochs)]

    dataset = load_dataset(arguments.data)
    runs = sorted((our_run(dataset, options) for _ in range(arguments.runs)), key=lambda run: run["process_seconds"])
    run = runs[len(runs) // 2]
    slices = plain_slices(dataset, settings, run["lr"], not arguments.eager_only)

    ours, stages = run["process_seconds"], (run["encoder_seconds"], run["classifier_seconds"])
    rows = [["`neaw train`", *(f"{seconds:.1f}" for seconds in (*stages, ours - sum(stages), ours)), ""]]
    classifier = slices.pop("classifier") * settings.classifier_epochs
    for name, step in slices.items():
        encoder = step * run["encoder_steps"]
        total = encoder + classifier
        ratio = f"{total / ours:.1f}x" + f" (target: {TARGET}x)" * (name == "eager")
        rows.append(
            [f"plain PyTorch, {name}", f"{encoder:.0f}", f"{classifier:.0f}", "left out", f"{total:.0f}", ratio]
        )

    classifier_steps = settings.classifier_epochs * math.ceil(run["train_clouds"] / settings.classifier_batch_size)
    every_run = ", ".join(f"{each['process_seconds']:.1f}" for each in runs)
    shown = ["DATA" if word == arguments.data else word for word in sys.argv[1:]]
    report(
        "whole_run",
        "The whole training run",
        " ".join(["python bench/whole_run.py", *shown]),
        f"{run['train_clouds']} clouds; {run['encoder_steps']} encoder steps and {classifier_steps} classifier steps; "
        f"test accuracy {run['test_accuracy']:.1%}. Each run is a new process that reads an .npz file with an empty "
        f"cache. The runs took {every_run} s, and the table shows the median one, in seconds.",
        table(["program", "encoder", "classifier", "start-up, loading, scores, files", "whole", "against ours"], rows),
        "**The plain rows are estimates**: the median of five slices of its steps, each of half a second or more, "
        "scaled to the whole recipe. Its classifier uses autograd and `Adam(fused=True)`. Its start-up, compilation, "
        "feature passes and scores are not counted, which favours it.",
    )


if __name__ == "__main__":
    main()
