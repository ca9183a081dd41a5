"""Loading a data set by path or name."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neaw.data import shapes
from neaw.data.dataset import CloudDataset, Split
from neaw.data.prepare import prepare_clouds, resolve_preprocessing
from neaw.data.preprocessing import DEFAULT_POINTS, Preprocessing


def load_dataset(
    source: str | Path,
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008 (frozen)
    unlabelled: Sequence[Path] = (),
    progress: bool = False,
) -> CloudDataset:
    if source == "shapes":
        rng, names = np.random.default_rng(0), shapes.CLASS_NAMES
        labels = [np.arange(n * len(names)) % len(names) for n in (shapes.TRAIN_PER_CLASS, shapes.TEST_PER_CLASS)]
        count = preprocessing.points or DEFAULT_POINTS
        clouds = [[shapes.make_shape(c, rng).sample(count, 0).values for c in split] for split in labels]
    else:
        with np.load(source) as arrays:
            clouds = [arrays[f"{split}_points"] for split in ("train", "test")]
            labels = [arrays[f"{split}_labels"].astype(np.int64) for split in ("train", "test")]
            names = [str(name) for name in arrays.get("class_names", range(labels[0].max() + 1))]
    resolved = resolve_preprocessing(clouds[0], preprocessing)
    train, test = (Split(prepare_clouds(c, resolved), y) for c, y in zip(clouds, labels, strict=True))
    return CloudDataset(train, test, names, resolved)
