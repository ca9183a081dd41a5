"""Writing results so that a kill never leaves half a file, and a finished run is never lost."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

METRICS_FILE = "metrics.json"
"""A run writes this file last, so it marks the run as finished."""


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds.

    The temporary path keeps the suffix, from which many writers take the format. Missing folders are created.
    """
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; give the name of a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:12]}.tmp{target.suffix}")
    try:
        yield temporary
        # Without this, a power cut can leave the new name on an empty file.
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: str | os.PathLike[str], obj: Any) -> None:
    """Write `obj` as indented JSON, atomically."""
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(obj, indent=2) + "\n", encoding="utf-8")


def prepare_run_directory(directory: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Create a run's folder. Call it before the work: it refuses a finished run unless `overwrite` is set."""
    folder = Path(directory)
    if (folder / METRICS_FILE).exists() and not overwrite:
        raise FileExistsError(f"{folder} holds a finished run; choose another --out, or pass --overwrite to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write to {folder}; choose another --out")
    return folder


@contextmanager
def leave_no_empty_folders(folder: Path) -> Iterator[None]:
    """If the block fails, remove `folder` and its parents, as far as they are new and still empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def lock_run_directory(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder` for the block, and clear away the temporary files of a killed one."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FileExistsError(f"another run is writing to {folder}; choose another --out") from None
    try:
        for leftover in folder.glob(f".*.{'[0-9a-f]' * 12}.tmp.*"):
            leftover.unlink()
        yield
    finally:
        if [path.name for path in folder.glob("*")] == [".lock"]:
            (folder / ".lock").unlink()
        lock.release()
