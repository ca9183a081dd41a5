"""The jobs of the estimator, and of the commands, which are timed from the start of their process to its end."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import neaw
from bench.matrix import plain_model
from bench.matrix.cell import Call, Job
from bench.matrix.plain_model import CLASSIFIER_EPOCHS, EPOCHS

CLOUDS, TEST_CLOUDS = 64, 32
SHORT = ["--epochs", str(EPOCHS), "--classifier-epochs", str(CLASSIFIER_EPOCHS)]
# A child starts with its parent's high-water mark, so a small process goes between.
WATCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def _clouds(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rods along three axes, and balls."""
    labels, sizes = np.arange(count) % 4, np.vstack([0.1 + np.eye(3), np.ones(3)])
    points = np.random.default_rng(count).normal(size=(count, 1024, 3)) * sizes[labels, None]
    return points.astype(np.float32), labels


def _estimator(preset: str) -> "neaw.NeAWClassifier":
    return neaw.NeAWClassifier(preset, epochs=EPOCHS, classifier_epochs=CLASSIFIER_EPOCHS, device="cpu")


def fit(preset: str = "paper") -> Job:
    train, (clouds, labels) = _clouds(CLOUDS), _clouds(TEST_CLOUDS)

    def reference(compiled: bool) -> Call:
        return partial(plain_model.Model(compiled).fit, *train)

    def accuracy(model: Any) -> list[float]:
        return [(model.predict_proba(clouds).argmax(1) == labels).mean()]

    return Job(partial(_estimator(preset).fit, *train), reference if preset == "paper" else None, accuracy, 0.1)


def use(method: str, preset: str = "paper") -> Job:
    """The estimator's `transform` or `predict_proba`."""
    estimator, (clouds, _) = _estimator(preset).fit(*_clouds(CLOUDS)), _clouds(TEST_CLOUDS)

    def reference(compiled: bool) -> Call:
        return partial(getattr(plain_model.Model(compiled).load(estimator.model_.state_dict()), method), clouds)

    ours = partial(getattr(estimator, method), clouds)
    return Job(ours, reference if preset == "paper" else None, lambda result: [result], 0.1)


@cache
def _workspace() -> tempfile.TemporaryDirectory:
    """Holds `data.npz`, its test clouds as `files`, and a trained `run`."""
    workspace = tempfile.TemporaryDirectory()
    folder, (train, test) = Path(workspace.name), map(_clouds, (CLOUDS, TEST_CLOUDS))
    np.savez(
        folder / "data.npz", train_points=train[0], train_labels=train[1], test_points=test[0], test_labels=test[1]
    )
    (folder / "files").mkdir()
    for number, cloud in enumerate(test[0]):
        np.save(folder / "files" / f"{number:03}.npy", cloud)
    _process("neaw", ["train", "--data", str(folder / "data.npz"), "--out", str(folder / "run"), *SHORT], folder)
    return workspace


def _process(module: str, words: Sequence[str], cache_folder: Path) -> list[str]:
    """The lines that it prints, and then its peak memory."""
    command = [sys.executable, "-S", "-c", WATCHER, sys.executable, "-m", module, *words]
    environment = os.environ | {"NEAW_CACHE_DIR": str(cache_folder), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"python -m {module} {' '.join(words)} failed:\n{done.stderr}")
    return done.stdout.splitlines()


Reader = Callable[[Path, list[str]], Any]
"""What must agree, from a command's output folder and printed lines."""

READERS: dict[str, Reader] = {
    "train": lambda out, _: json.loads((out / "metrics.json").read_text())["test_accuracy"],
    "predict": lambda _, lines: [[float(word) for word in line.split("\t")[1:]] for line in lines],
    "embed": lambda out, _: np.load(out / "features.npz")["features"],
}


def command(ours: str, theirs: str | None = None) -> Job:
    """The words after `neaw`, and after the plain script. `{in}` is the workspace, and `{out}` an empty folder."""
    workspace, reader = _workspace().name, READERS[theirs.split()[0]] if theirs else lambda *_: None

    def run(module: str, template: str) -> tuple[Any, int]:
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as empty_cache:
            words = [word.format_map({"in": workspace, "out": out}) for word in template.split()]
            *lines, memory = _process(module, words, Path(empty_cache))
            return reader(Path(out), lines), int(memory)

    reference = (lambda _: partial(run, "bench.matrix.plain_model", theirs)) if theirs else None
    return Job(partial(run, "neaw", ours), reference, tolerance=0.1, process=True)
