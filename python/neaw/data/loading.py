"""Loading a data set by path or name, and files for a trained model."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neaw.data.cache import cached_clouds, uncached_clouds
from neaw.data.catalogue import Catalogue, Item
from neaw.data.dataset import CloudDataset, Split
from neaw.data.download import PUBLISHED, fetch
from neaw.data.files import File, close_archives, extension_of, file_at, list_tree
from neaw.data.layouts import catalogue_path
from neaw.data.layouts.folders import cloud_files
from neaw.data.prepare import prepare_clouds
from neaw.data.preprocessing import Preprocessing
from neaw.data.shapes import catalogue_shapes

NAMES = ("shapes", *PUBLISHED)


def load_dataset(
    source: str | Path,
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008 (frozen)
    unlabelled: Sequence[str | Path] = (),
    progress: bool = False,
) -> CloudDataset:
    """Load a folder, zip archive or .npz file, or one of the sets shapes, modelnet10, modelnet40 and mnist.

    `unlabelled` files, folders and archives join the training split with the label -1. All inputs are checked, and
    one ValueError lists every bad one.
    """
    try:
        path = _locate(os.fspath(source), progress)
        catalogue = catalogue_path(path, preprocessing.seed) if path else catalogue_shapes(preprocessing.seed)
        if path and source in NAMES and os.path.exists(source):
            catalogue.notes.append(f"read {path}, not the built-in set of that name")
        extra = [os.path.abspath(each) for each in _as_paths(unlabelled)]
        _add_unlabelled(catalogue, extra)
        train, test = catalogue.train, catalogue.test
        if not train.labels:
            raise ValueError(f"{source} holds no training clouds")
        items, requested = (
            train.items + test.items,
            replace(preprocessing, points=preprocessing.points or catalogue.points),
        )
        if path or extra:
            points, resolved, notes = cached_clouds((path, extra), items, requested, progress)
        else:
            points, resolved, notes = uncached_clouds(items, requested, progress=False)
    finally:
        close_archives()
    return CloudDataset(
        Split(points[: len(train.labels)], np.array(train.labels, np.int64)),
        Split(points[len(train.labels) :], np.array(test.labels, np.int64)),
        catalogue.class_names,
        resolved,
        catalogue.notes + notes,
    )


def load_files(paths: Sequence[str | Path], preprocessing: Preprocessing, progress: bool = False) -> np.ndarray:
    """One cloud a file, float32 [M, N, D], in the order given. One ValueError lists every bad file."""
    files = [file_at(path) for path in _as_paths(paths)]
    if not files:
        return prepare_clouds([], preprocessing)
    points, _, notes = uncached_clouds(files, preprocessing, progress)
    for note in notes:
        logging.getLogger(__name__).warning(note)
    return points


def find_files(paths: Sequence[str | Path]) -> list[Path]:
    """The paths, with each folder replaced by the meshes and clouds anywhere in it."""
    notes: list[str] = []
    found = [
        Path(file.name)
        for path in _as_paths(paths)
        for file in (_files_under(path, notes) if os.path.isdir(path) else [file_at(path)])
    ]
    for note in notes:
        logging.getLogger(__name__).warning(note)
    return found


def _as_paths(paths: Sequence[str | Path]) -> list[str]:
    return [os.path.expanduser(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _locate(source: str, progress: bool) -> str | None:
    """The data's absolute path, or None for the built-in shapes."""
    path = os.path.expanduser(source)
    if os.path.exists(path):
        return os.path.abspath(path)
    if source not in NAMES:
        raise FileNotFoundError(f"{source} does not exist, and is none of the sets {', '.join(NAMES)}")
    return None if source == "shapes" else os.path.abspath(fetch(source, progress))


def _files_under(root: str, notes: list[str]) -> list[Item]:
    return [file for files in cloud_files(root, list_tree(root), notes).values() for file in files.values()]


def _add_unlabelled(catalogue: Catalogue, paths: list[str]) -> None:
    if not paths:
        return
    # The unlabelled folder may hold the labelled one, whose test files must not reach the encoder.
    seen = {_origin(item) for item in catalogue.train.items + catalogue.test.items}
    for path in paths:
        if os.path.isdir(path) or extension_of(path) == "zip":
            items = _files_under(path, catalogue.notes)
        elif extension_of(path) == "npz":
            items = catalogue_path(path, 0).train.items
        else:
            items = [file_at(path)]
        unseen = {origin: item for item in items if (origin := _origin(item)) not in seen}
        seen.update(unseen)
        catalogue.train.add(list(unseen.values()))


def _origin(item: Item) -> object:
    return (os.path.realpath(item.path), item.member) if isinstance(item, File) else item.key
