"""Both presets on test clouds that are turned, jittered, incomplete or mixed with outliers.

python bench/robustness.py modelnet10.npz

The clouds are spoilt in the unit ball, and then preprocessed as any raw input is. Every model meets the same ones.
"""

import math
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import report, table
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from trials import data_and_seeds, dataset, stored_runs

from neaw import Settings
from neaw.training import Training

MODELS: dict[str, dict[str, Any]] = {
    "`paper`": {"preset": "paper"},
    "`paper`, `--rotations 8`": {"preset": "paper", "rotations": 8},
    "`best`": {"preset": "best"},
    "`best`, `--rotations 8`": {"preset": "best", "rotations": 8},
    "`best`, `--axes radial`": {"preset": "best", "axes": ["radial"]},
}


def turned(cloud: np.ndarray, rng: Generator) -> np.ndarray:
    return Rotation.from_euler("z", rng.uniform(0, math.tau)).apply(cloud)


def jittered(deviation: float, cloud: np.ndarray, rng: Generator) -> np.ndarray:
    return cloud + rng.normal(0, deviation, cloud.shape)


def thinned(share: float, cloud: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.permutation(cloud)[round(share * len(cloud)) :]


def with_a_hole(share: float, cloud: np.ndarray, rng: Generator) -> np.ndarray:
    nearest_first = np.linalg.norm(cloud - rng.choice(cloud), axis=1).argsort()
    return cloud[nearest_first[round(share * len(cloud)) :]]


def with_outliers(share: float, cloud: np.ndarray, rng: Generator) -> np.ndarray:
    """That share of the points moves to random places in the unit ball."""
    kept = thinned(share, cloud, rng)
    directions = rng.normal(size=(len(cloud) - len(kept), 3))
    radii = rng.random((len(directions), 1)) ** (1 / 3)
    return np.concatenate([kept, radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)])


FAULTS: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    "clean": lambda cloud, _: cloud,
    "turned at random about the up axis": turned,
    "Gaussian jitter of 0.01": partial(jittered, 0.01),
    "Gaussian jitter of 0.03": partial(jittered, 0.03),
    "half of the points missing": partial(thinned, 0.5),
    "three quarters missing": partial(thinned, 0.75),
    "a hole of a quarter of the points": partial(with_a_hole, 0.25),
    "1% outliers": partial(with_outliers, 0.01),
    "5% outliers": partial(with_outliers, 0.05),
}


def under_faults(data: Path, **changes: Any) -> dict[str, float]:
    settings, test = Settings.from_preset(**changes), dataset(data).test
    model = Training(dataset(data), settings).run().model
    names, figures = np.asarray(model.class_names)[test.labels], {}
    for fault, spoil in FAULTS.items():
        rng = np.random.default_rng(settings.seed)
        figures[fault] = 100 * model.score([spoil(np.array(cloud), rng) for cloud in test.points], names)
    return figures


def main() -> None:
    data, seeds = data_and_seeds(__doc__, seeds=1)
    runs = [
        stored_runs(under_faults, [{"data": data, "seed": seed, **changes} for seed in seeds])
        for changes in MODELS.values()
    ]
    rows = [[fault, *(f"{statistics.mean(run[fault] for run in each):.1f}" for each in runs)] for fault in FAULTS]
    report(
        f"robustness_{data.stem}",
        f"Robustness on {data.stem}",
        f"python bench/robustness.py {data.name} --seeds {len(seeds)}",
        "Test accuracy in %. Every model is trained on clean clouds, whose radius is 1.",
        table(["test clouds", *MODELS], rows),
    )


if __name__ == "__main__":
    main()
