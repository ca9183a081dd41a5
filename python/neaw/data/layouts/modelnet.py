"""ModelNet as PointNet's authors published it: `modelnet40_normal_resampled` and `modelnet40_ply_hdf5_2048`."""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from neaw.data.catalogue import Catalogue, Stack
from neaw.data.columns import AXES, NORMALS, PointTable
from neaw.data.files import File, Tree, blame, extension_of
from neaw.data.formats import READERS
from neaw.data.formats.records import content_lines, decode
from neaw.data.layouts.labels import check_labels, number_classes
from neaw.data.prepare import as_table

_HDF5_CHUNK_POINTS = 1 << 20


def list_prefix(name: str) -> str | None:
    """`modelnet10` for `modelnet10_train.txt` and the other lists of that set."""
    match = re.fullmatch(r"(\w+?)_(train|test|shape_names)\.txt", name)
    return match[1] if match else None


def catalogue_resampled(tree: Tree, prefix: str | None = None) -> Catalogue | None:
    """Files `class/name.txt`, split by the lists `<prefix>_train.txt` and `<prefix>_test.txt` beside the classes."""
    for root, lists in tree.items():
        prefixes = [name.removesuffix("_train.txt") for name in lists if name.endswith("_train.txt")]
        prefixes = [each for each in prefixes if f"{each}_test.txt" in lists and prefix in (None, each)]
        if not prefixes:
            continue
        clouds = {
            name.rpartition(".")[0]: (folder[-1], file)
            for folder, files in tree.items()
            if folder and folder[:-1] == root
            for name, file in files.items()
            if extension_of(name) in READERS
        }
        if clouds:
            return _split_by_lists(clouds, lists, max(prefixes))  # modelnet40 before modelnet10.
    return None


def _split_by_lists(clouds: dict[str, tuple[str, File]], lists: dict[str, File], prefix: str) -> Catalogue:
    train, test = (_read_list(lists[f"{prefix}_{split}.txt"]) for split in ("train", "test"))
    listed = [name for name in train + test if name in clouds]
    source = lists[f"{prefix}_train.txt"].name
    if not listed:
        raise ValueError(f"{source}: none of the files that it lists is in the folders beside it")
    catalogue = Catalogue(sorted({clouds[name][0] for name in listed}))
    index = {name: position for position, name in enumerate(catalogue.class_names)}
    for listing, names in ((catalogue.train, train), (catalogue.test, test)):
        present = [clouds[name] for name in names if name in clouds]
        listing.add([file for _, file in present], np.array([index[label] for label, _ in present], np.int64))
    catalogue.notes.append(f"split by the {prefix} lists, which name {len(listed)} of the {len(clouds)} files")
    if missing := [name for name in train + test if name not in clouds]:
        catalogue.notes.append(f"{len(missing)} listed files are missing, the first being {missing[0]}")
    return catalogue


def _read_list(file: File) -> list[str]:
    with blame(file.name):
        return content_lines(decode(file.read()))


def catalogue_hdf5(tree: Tree) -> Catalogue | None:
    """HDF5 files with `data`, `label` and perhaps `normal`, split by `train_files.txt` or else by their names."""
    folders = [files for files in tree.values() if _named_hdf5(files, "train")]
    if not folders:
        return None
    if len(folders) > 1:
        examples = " and ".join(next(iter(files.values())).name for files in folders[:2])
        raise ValueError(f"HDF5 data sets lie beside both {examples}; give the folder of one")
    (files,) = folders
    names = _read_list(files["shape_names.txt"]) if "shape_names.txt" in files else None
    parts = [(split, file) for split in ("train", "test") for file in _hdf5_files(files, split)]
    labels = []
    for _, file in parts:
        with blame(file.name), _open_hdf5(file) as arrays:
            labels.append(check_labels(arrays["label"][()], len(arrays["data"]), names))
    if names is None:
        names, labels = number_classes(labels)
    catalogue = Catalogue(names)
    for (split, file), values in zip(parts, labels, strict=True):
        listing = catalogue.train if split == "train" else catalogue.test
        listing.add([Stack(file.name, len(values), file.key, partial(_read_hdf5, file))], values)
    return catalogue


def _named_hdf5(files: dict[str, File], split: str) -> list[File]:
    return [file for name, file in files.items() if split in name.lower() and file.extension in ("h5", "hdf5")]


def _hdf5_files(files: dict[str, File], split: str) -> list[File]:
    listing = files.get(f"{split}_files.txt")
    if listing is None:
        return _named_hdf5(files, split)
    # The published lists hold paths from their author's working directory.
    names = [re.split(r"[/\\]", line)[-1] for line in _read_list(listing)]
    if missing := [name for name in names if name not in files]:
        raise ValueError(f"{listing.name}: lists {', '.join(missing)}, missing from its folder")
    return [files[name] for name in names]


@contextmanager
def _open_hdf5(file: File) -> Iterator[Any]:
    try:
        import h5py
    except ModuleNotFoundError:
        raise ModuleNotFoundError("HDF5 files need h5py: pip install h5py") from None
    # HDF5 seeks to and fro, which a zip member does slowly.
    with h5py.File(file.path if file.member is None else io.BytesIO(file.read()), "r") as arrays:
        if "label" not in arrays or getattr(arrays.get("data"), "ndim", 0) != 3:
            raise ValueError(f"needs `data` [clouds, points, columns] and `label`, but holds {', '.join(arrays)}")
        yield arrays


def _read_hdf5(file: File) -> Generator[PointTable, None, None]:
    with _open_hdf5(file) as arrays:
        count, points, width = arrays["data"].shape
        has_normals = width == 3 and getattr(arrays.get("normal"), "shape", None) == (count, points, 3)
        # Whole chunks of the file at a time, or each would be unpacked over and over.
        chunk = (arrays["data"].chunks or (1,))[0]
        step = chunk * max(1, _HDF5_CHUNK_POINTS // max(chunk * points, 1))
        for start in range(0, count, step):
            clouds = arrays["data"][start : start + step]
            if has_normals:
                clouds = np.concatenate([clouds, arrays["normal"][start : start + step]], axis=2)
            yield from (PointTable(cloud, AXES + NORMALS) if has_normals else as_table(cloud) for cloud in clouds)
