"""Images as 2-D clouds, and MNIST's own IDX files."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Generator
from functools import partial

import numpy as np

from neaw.data.catalogue import Catalogue, Stack
from neaw.data.columns import PointTable
from neaw.data.files import File, Tree, blame
from neaw.data.formats.records import require_records
from neaw.data.layouts.labels import check_labels, number_classes

IMAGE_POINTS = 256  # Enough for every inked pixel of all but a few digits.

_IDX_NAME = re.compile(r"(train|t10k)-(images|labels)[-.]idx[13]-ubyte(\.gz)?", re.IGNORECASE)


def image_to_cloud(image: np.ndarray) -> np.ndarray:
    """The pixels above half of an image's brightest, as points [n, 2] with x to the right and y upwards."""
    image = np.squeeze(image)
    if image.ndim == 1 and math.isqrt(image.size) ** 2 == image.size:
        image = image.reshape(math.isqrt(image.size), -1)
    if image.ndim != 2 or image.dtype.kind not in "fiub":
        raise ValueError(f"an image must be numbers [height, width], not {image.dtype} {list(image.shape)}")
    rows, columns = np.nonzero(image > image.max() / 2)
    return np.array([columns, len(image) - 1 - rows]).T


def image_table(image: np.ndarray) -> PointTable:
    return PointTable(image_to_cloud(image))


def catalogue_idx(tree: Tree) -> Catalogue | None:
    named = ((_IDX_NAME.fullmatch(name), file) for files in tree.values() for name, file in files.items())
    found = {(match[1].lower(), match[2].lower()): file for match, file in named if match}
    if not found:
        return None
    if sum(any(name.lower().startswith("train-images") for name in files) for files in tree.values()) > 1:
        raise ValueError(f"{next(iter(found.values())).name}: there are several sets of IDX files; give one's folder")
    stacks, labels = [], []
    for split in ("train", "t10k"):
        if missing := [kind for kind in ("images", "labels") if (split, kind) not in found]:
            raise ValueError(f"{next(iter(found.values())).name}: the IDX file {split}-{missing[0]} is not beside it")
        images = found[split, "images"]
        with blame(images.name):
            count = _read_idx(images, 3, header_only=True).shape[0]
        stacks.append(Stack(images.name, count, images.key, partial(_read_images, images)))
        with blame(found[split, "labels"].name):
            labels.append(check_labels(_read_idx(found[split, "labels"], 1), count, None))
    names, (train_labels, test_labels) = number_classes(labels)
    catalogue = Catalogue(names, points=IMAGE_POINTS)
    catalogue.train.add(stacks[:1], train_labels)
    catalogue.test.add(stacks[1:], test_labels)
    return catalogue


def _read_images(file: File) -> Generator[PointTable, None, None]:
    yield from map(image_table, _read_idx(file, 3))


def _read_idx(file: File, dimensions: int, header_only: bool = False) -> np.ndarray:
    """An IDX array of bytes; with `header_only`, zeros of its shape."""
    try:
        with file.open() as raw:
            stream = gzip.GzipFile(fileobj=raw) if file.extension == "gz" else raw
            magic, *shape = struct.unpack(f">{1 + dimensions}I", stream.read(4 + 4 * dimensions))
            if magic != 0x800 + dimensions:
                raise ValueError(f"is no IDX file of {dimensions}-D bytes")
            if header_only:
                return np.broadcast_to(np.uint8(0), shape)
            values = np.frombuffer(stream.read(), np.uint8)
    except (EOFError, struct.error, zlib.error) as error:
        raise ValueError(f"truncated or damaged ({error})") from None
    require_records(math.prod(shape), len(values), "values")
    return values[: math.prod(shape)].reshape(shape)
