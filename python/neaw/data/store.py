"""The file that holds a data set's prepared clouds.

In order: the clouds as float32, a record for each file or stack that they came from, a JSON description, and that
description's length. It is written once, front to back, and read through a memory map.
"""

import hashlib
import io
import json
import math
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np

from neaw.data.catalogue import Item, cloud_count
from neaw.data.preprocessing import DEFAULT_POINTS, Preprocessing
from neaw.data.progress import progress_bar
from neaw.data.reading import guess_preprocessing, prepare_items

# `size` is the clouds' size in the input, 0 if they differ. `dropped` counts NaN points, `thinned` their clouds.
_RECORD = np.dtype([("key", "V16"), ("clouds", "<i8"), ("size", "<i8"), ("dropped", "<i8"), ("thinned", "<i8")])
_FAULTY = bytes(16)  # The key of an item that must be read again.
_COPY_BYTES = 1 << 22


@cache
def _version() -> str:
    """Any change to this package's code may change the clouds, or this format."""
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    ).hexdigest()


@dataclass(frozen=True)
class Store:
    stream: IO[bytes]
    preprocessing: Preprocessing
    records: np.ndarray

    @classmethod
    def read(cls, stream: IO[bytes]) -> "Store | None":
        """None if the stream is damaged, or was written by other code."""
        try:
            end = stream.seek(-8, os.SEEK_END)
            description_at = stream.seek(end - int.from_bytes(stream.read(8), "little"))
            description = json.loads(stream.read(end - description_at))
            if description["version"] != _version():
                return None
            records_at = stream.seek(description_at - description["records"] * _RECORD.itemsize)
            records = np.frombuffer(stream.read(description_at - records_at), _RECORD)
            store = cls(stream, Preprocessing(**description["preprocessing"]), records)
        except (OSError, ValueError, KeyError, TypeError, OverflowError):
            return None
        return store if records["clouds"].sum() * _cloud_bytes(store.preprocessing) == records_at else None

    def holds(self, items: Sequence[Item]) -> bool:
        return np.array_equal(self.records["key"], np.fromiter((item.key for item in items), "V16", len(items)))

    def points(self) -> np.ndarray:
        shape = (int(self.records["clouds"].sum()), self.preprocessing.points or 0, self.preprocessing.dimensions or 0)
        if isinstance(self.stream, io.BytesIO):
            return np.frombuffer(self.stream.getbuffer(), "<f4", math.prod(shape)).reshape(shape)
        return np.memmap(self.stream, "<f4", "r", shape=shape)


def _cloud_bytes(preprocessing: Preprocessing) -> int:
    return 4 * (preprocessing.points or 0) * (preprocessing.dimensions or 0)


class _UnequalSizes(Exception):
    pass


def write_store(
    stream: IO[bytes], items: Sequence[Item], requested: Preprocessing, old: Store | None, progress: bool
) -> list[str]:
    """Prepare the items, copying those that `old` has. Returns the faults; the sound items are stored regardless."""
    preprocessing = guess_preprocessing(items, requested)
    own_size = requested.points is None and preprocessing.points != DEFAULT_POINTS
    try:
        records, faults = _write_clouds(stream, items, preprocessing, old, own_size, progress)
    except _UnequalSizes:
        stream.truncate(stream.seek(0))
        preprocessing = replace(preprocessing, points=DEFAULT_POINTS)
        records, faults = _write_clouds(stream, items, preprocessing, old, False, progress)
    description = json.dumps({"version": _version(), "preprocessing": asdict(preprocessing), "records": len(records)})
    stream.write(records.data)
    stream.write(description.encode() + len(description).to_bytes(8, "little"))
    stream.flush()
    return faults


def _write_clouds(
    stream: IO[bytes],
    items: Sequence[Item],
    preprocessing: Preprocessing,
    old: Store | None,
    own_size: bool,
    progress: bool,
) -> tuple[np.ndarray, list[str]]:
    cloud_bytes = _cloud_bytes(preprocessing)
    known: dict[bytes, int] = {}
    if old and old.preprocessing == preprocessing:
        known = {key: index for index, key in enumerate(old.records["key"].tolist())}
        starts = (np.cumsum(old.records["clouds"]) - old.records["clouds"]) * cloud_bytes
    fresh = [item for item in items if item.key not in known]
    records, faults, done, total = np.zeros(len(items), _RECORD), [], 0, sum(map(cloud_count, fresh))
    with closing(prepare_items(fresh, preprocessing)) as outcomes, progress_bar("Reading", progress) as show:
        for index, item in enumerate(items):
            if old and item.key in known:
                records[index] = record = old.records[known[item.key]]
                _copy(old.stream, int(starts[known[item.key]]), int(record["clouds"]) * cloud_bytes, stream)
            else:
                key, clouds, size, dropped, thinned = item.key, 0, 0, 0, 0
                for _, outcome in zip(range(cloud_count(item)), outcomes, strict=False):
                    show(done := done + 1, total)
                    if isinstance(outcome, str):
                        faults.append(outcome)
                        key = _FAULTY
                    else:
                        stream.write(outcome.points.astype("<f4", copy=False).data)
                        clouds, size = clouds + 1, outcome.size if not clouds or outcome.size == size else 0
                        dropped, thinned = dropped + outcome.dropped, thinned + bool(outcome.dropped)
                records[index] = (key, clouds, size, dropped, thinned)
            if own_size and records["clouds"][index] and records["size"][index] != preprocessing.points:
                raise _UnequalSizes
        next(outcomes, None)  # Lets the workers finish in good order.
    return records, faults


def _copy(source: IO[bytes], start: int, size: int, target: IO[bytes]) -> None:
    source.seek(start)
    for done in range(0, size, _COPY_BYTES):
        target.write(source.read(min(_COPY_BYTES, size - done)))
