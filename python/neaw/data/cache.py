"""Where prepared clouds are kept between runs: one store for each data set and preprocessing."""

import io
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import platformdirs

from neaw.data.catalogue import Item, cloud_count
from neaw.data.files import digest
from neaw.data.prepare import dropped_notes, raise_for_faults
from neaw.data.preprocessing import Preprocessing
from neaw.data.store import Store, write_store
from neaw.storage import atomic_write

UNUSED_DAYS = 30


class Clouds(NamedTuple):
    points: np.ndarray
    preprocessing: Preprocessing
    notes: list[str]


def cache_directory() -> Path:
    return Path(os.environ.get("NEAW_CACHE_DIR") or platformdirs.user_cache_dir("neaw")).expanduser()


def uncached_clouds(items: Sequence[Item], requested: Preprocessing, progress: bool) -> Clouds:
    """The items' clouds, in memory."""
    stream = io.BytesIO()
    _raise_for(write_store(stream, items, requested, None, progress), items)
    return _clouds_in(stream)


def cached_clouds(identity: object, items: Sequence[Item], requested: Preprocessing, progress: bool) -> Clouds:
    """The items' clouds, of which only those are read that have changed since the last call with this `identity`."""
    folder = cache_directory() / "clouds"
    path = folder / f"{digest(identity, requested).hex()}.clouds"
    with ExitStack() as stack:
        if (store := _open_store(path, stack)) and store.holds(items):
            with suppress(OSError):
                os.utime(path)
            return _clouds(store)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        clouds = uncached_clouds(items, requested, progress)
        clouds.notes.append(f"the clouds are held in memory, since {folder} cannot be written; set NEAW_CACHE_DIR")
        return clouds

    from filelock import FileLock

    # Of several ranks that start together, one reads the files and the others find its work.
    with FileLock(path.with_suffix(".lock")):
        _update(path, items, requested, progress)
        with path.open("rb") as stream:
            return _clouds_in(stream)


def _update(path: Path, items: Sequence[Item], requested: Preprocessing, progress: bool) -> None:
    with ExitStack() as reading:
        old = _open_store(path, reading)
        if old and old.holds(items):
            return
        _prune(path)
        with atomic_write(path) as temporary, temporary.open("wb") as stream:
            faults = write_store(stream, items, requested, old, progress)
            reading.close()  # Windows cannot replace an open file.
    _raise_for(faults, items)


def _prune(own: Path) -> None:
    """Delete stores that are no longer used, and what a killed run left of this one."""
    for path in own.parent.iterdir():
        with suppress(OSError):
            unused = time.time() - path.stat().st_mtime > UNUSED_DAYS * 86400
            if path.suffix == own.suffix and path != own and (unused or own.stem in path.name):
                path.unlink()


def _open_store(path: Path, stack: ExitStack) -> Store | None:
    try:
        return Store.read(stack.enter_context(path.open("rb")))
    except OSError:
        return None


def _raise_for(faults: list[str], items: Sequence[Item]) -> None:
    raise_for_faults(faults, sum(map(cloud_count, items)), "inputs")


def _clouds_in(stream: IO[bytes]) -> Clouds:
    store = Store.read(stream)
    if store is None:
        raise OSError(f"cannot read back the clouds just written under {cache_directory()}")
    return _clouds(store)


def _clouds(store: Store) -> Clouds:
    dropped, thinned, clouds = (int(store.records[name].sum()) for name in ("dropped", "thinned", "clouds"))
    return Clouds(store.points(), store.preprocessing, dropped_notes(dropped, thinned, clouds))
