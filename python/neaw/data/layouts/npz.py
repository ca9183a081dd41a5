"""Data sets in one .npz file. Their clouds are read one by one, so the file may be larger than memory."""

import math
from collections.abc import Generator

import numpy as np

from neaw.data.catalogue import Catalogue, Stack
from neaw.data.dataset import UNLABELLED
from neaw.data.files import File, blame, list_members
from neaw.data.formats.npy import read_array, read_array_header
from neaw.data.layouts.labels import as_strings, check_labels, number_classes
from neaw.data.layouts.mnist import IMAGE_POINTS, image_table
from neaw.data.prepare import as_table


def catalogue_npz(path: str) -> Catalogue:
    arrays = {name.removesuffix(".npy"): file for name, file in list_members(path).items()}
    kind = "images" if "train_images" in arrays and "train_points" not in arrays else "points"
    splits = ["train", "test"] if {f"test_{kind}", "test_labels"} & set(arrays) else ["train"]
    required = [f"{split}_{kind}" for split in splits] + ["train_labels", "test_labels"] * (len(splits) > 1)
    if missing := [name for name in required if name not in arrays]:
        raise ValueError(f"{path}: has no {' or '.join(missing)}; it holds {', '.join(arrays) or 'nothing'}")

    names = None
    if "class_names" in arrays:
        with blame(f"{path}: class_names"):
            names = as_strings(read_array(arrays["class_names"].read()))
            if len(set(names)) < len(names):
                raise ValueError("a name occurs twice")
    stacks = [_stack(f"{path}: {split}_{kind}", arrays[f"{split}_{kind}"], kind == "images") for split in splits]
    labels = []
    for split, stack in zip(splits, stacks, strict=True):
        with blame(f"{path}: {split}_labels"):
            file = arrays.get(f"{split}_labels")
            values = read_array(file.read()) if file else np.full(stack.count, UNLABELLED)
            labels.append(check_labels(values, stack.count, names))
    if names is None:
        with blame(path):
            names, labels = number_classes(labels)

    catalogue = Catalogue(names, points=IMAGE_POINTS if kind == "images" else None)
    for listing, stack, values in zip((catalogue.train, catalogue.test), stacks, labels, strict=False):
        listing.add([stack], values)
    return catalogue


def _stack(name: str, file: File, images: bool) -> Stack:
    with blame(name), file.open() as stream:
        shape = read_array_header(stream, file.size).shape
        if not shape or (shape[0] and not images and len(shape) != 3):
            raise ValueError(f"must have the shape [clouds, points, columns], not {list(shape)}")
        if shape[0] and 0 in shape:
            raise ValueError(f"holds no points: its shape is {list(shape)}")
    return Stack(name, shape[0], file.key, lambda: (image_table(a) if images else as_table(a) for a in _slices(file)))


def _slices(file: File) -> Generator[np.ndarray, None, None]:
    with file.open() as stream:
        shape, fortran_order, dtype = read_array_header(stream, file.size)
        if fortran_order:  # A cloud is then strewn over the whole array.
            yield from np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
            return
        slice_bytes = math.prod(shape[1:]) * dtype.itemsize
        step = max(1, (1 << 20) // max(slice_bytes, 1))
        for start in range(0, shape[0], step):
            count = min(step, shape[0] - start)
            yield from np.frombuffer(stream.read(count * slice_bytes), dtype).reshape(count, *shape[1:])
