"""A pool of processes for reading files."""

import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Future
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_JOBS_AHEAD_A_WORKER = 8


def worker_count() -> int:
    """`NEAW_WORKERS`, or else the cores that this process may use."""
    if multiprocessing.current_process().daemon:  # Such as a DataLoader's worker, which may have no children.
        return 1
    if (setting := os.environ.get("NEAW_WORKERS")) is not None:
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"NEAW_WORKERS must be a whole number from 1, not {setting!r}")
        return int(setting)
    import joblib

    return int(joblib.cpu_count())


def parallel_map(function: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Generator[Result, None, None]:
    """`map` on several processes, in order, with only a few results waiting at any time."""
    # Unlike `multiprocessing`, loky neither forks a process that has threads nor reruns the user's script.
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers,
        initializer=_exit_with,
        initargs=(os.getpid(),),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    waiting: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            waiting.append(pool.submit(function, job))
            if len(waiting) > _JOBS_AHEAD_A_WORKER * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor as error:
        raise OSError("a process reading files died, perhaps for lack of memory; try NEAW_WORKERS=1") from error
    finally:
        pool.shutdown(kill_workers=bool(waiting))


def _exit_with(parent: int) -> None:
    """Leave no worker behind when the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
