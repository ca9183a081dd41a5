"""Many independent runs: each is stored when it ends, so an interrupted sweep resumes, and ranks share them out."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist

from neaw.storage import write_json

VERSION = 1
"""Part of every run's key. Raise it when the same arguments come to give other results."""
_PATIENCE = timedelta(days=30)  # a rank may wait for as long as another's run takes


class Sweep:
    """Ranks talk through a key-value store and form no process group, so every run trains as a lone process."""

    def __init__(
        self,
        folder: Path,
        store: dist.Store,
        rank: int,
        ranks: int,
        log: Callable[[str], None] | None = None,
        is_output: Callable[[Path], bool] | None = None,
    ) -> None:
        self.folder, self.rank, self._is_output = folder, rank, is_output
        self._store, self._ranks, self._log = store, ranks, log
        self._rounds, self._resolved_folder = 0, folder.resolve()
        self._fingerprints: dict[Path, str] = {}

    def map(self, function: Callable[..., Any], jobs: Sequence[Mapping[str, Any]]) -> list[Any]:
        """`[function(**job) for job in jobs]`, on every rank; all must call this alike. Equal jobs run once.

        Arguments and results are JSON values. An argument may also be a Path, whose files are then part of the key.
        """
        self._rounds += 1
        name, store = f"{function.__module__}.{function.__qualname__}", dist.PrefixStore(str(self._rounds), self._store)
        wanted = [self._path(name, job) for job in jobs]
        distinct = dict(zip(wanted, jobs, strict=True))
        paths, jobs = list(distinct), list(distinct.values())
        for number, path in enumerate(paths):
            if stored := _read(path):
                store.set(str(number), json.dumps(stored))
        self._meet(store)

        for number, (job, path) in enumerate(zip(jobs, paths, strict=True)):
            if store.check([str(number)]) or store.add(f"claim {number}", 1) > 1:
                continue
            start = time.perf_counter()
            result = function(**job)
            record = {"function": name, "arguments": job, "seconds": time.perf_counter() - start, "result": result}
            text = json.dumps(record, default=os.fspath)
            write_json(path, json.loads(text))
            store.set(str(number), text)
            if self._log:
                self._log(f"run {number + 1} of {len(jobs)} took {record['seconds']:.1f} s")

        texts = {path: store.get(str(number)) for number, path in enumerate(paths)}
        for path in paths:
            if self.rank == 0 and not path.exists():  # the ranks need not share a file system
                write_json(path, json.loads(texts[path]))
        return [json.loads(texts[path])["result"] for path in wanted]

    def _meet(self, store: dist.Store) -> None:
        store.set(f"rank {self.rank}", "")
        store.wait([f"rank {rank}" for rank in range(self._ranks)], _PATIENCE)

    def _path(self, name: str, job: Mapping[str, Any]) -> Path:
        described = json.dumps([VERSION, name, job], sort_keys=True, default=self._fingerprint)
        return self.folder / f"{hashlib.sha256(described.encode()).hexdigest()[:20]}.json"

    def _fingerprint(self, path: Any) -> str:
        if not isinstance(path, Path):
            raise TypeError(f"a run's arguments must be JSON values or Paths, not {type(path).__name__}")
        if path not in self._fingerprints:
            files = sorted(filter(self._is_input, path.rglob("*"))) if path.is_dir() else [path]
            states = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
            self._fingerprints[path] = hashlib.sha256(repr(states).encode()).hexdigest()
        return self._fingerprints[path]

    def _is_input(self, file: Path) -> bool:
        """Results may be written inside a data folder. As part of the key, they would make every run miss."""
        if not file.is_file():
            return False
        file = file.resolve()
        stored_run = file.parent == self._resolved_folder and file.suffix == ".json"
        return not (stored_run or (self._is_output and self._is_output(file)))


def _read(path: Path) -> dict[str, Any] | None:
    """A stored run; a damaged one is simply run again."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) and "result" in record else None


@contextmanager
def open_sweep(
    folder: str | os.PathLike[str],
    log: Callable[[str], None] | None = None,
    is_output: Callable[[Path], bool] | None = None,
) -> Iterator[Sweep]:
    """A sweep that keeps its runs in `folder`, over torchrun's ranks if there are any.

    `is_output` tells, from its resolved path, whether the caller writes a file; such a file is never taken for data.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    store: dist.Store
    if "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        store, rank, ranks = next(dist.rendezvous("env://"))
    else:
        store, rank, ranks = dist.HashStore(), 0, 1
    store.set_timeout(_PATIENCE)
    # torchrun's store outlives a restart, and with it the claims of the ranks that died.
    attempt = f"neaw sweep {os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    opened = store.add(f"{attempt} rank {rank}", 1)
    store = dist.PrefixStore(f"{attempt} {opened}", store)
    yield Sweep(Path(folder), store, rank, ranks, log, is_output)
    # The first rank may host the store, so it leaves last.
    store.set(f"done {rank}", "")
    if rank == 0:
        store.wait([f"done {other}" for other in range(ranks)], _PATIENCE)
