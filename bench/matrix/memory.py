"""The resident memory that a cell's calls add at their peak, results included. Linux with glibc only.

Memory that the allocator has kept would hide it. So it is measured in a process with a single heap, which can be
trimmed; the timings cannot share that process, since one heap slows the peers' threads down.
"""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch

from bench.harness import status_bytes
from bench.matrix import catalogue
from bench.matrix.cell import Call

M_ARENA_MAX = -8  # of mallopt


def _use_one_heap() -> None:
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


@cache
def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use_one_heap)


def _added_bytes(call: Call) -> int:
    def watched() -> int:
        torch.ones(2**16).sum()  # starts the thread's team
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before, _result = status_bytes("VmRSS"), call()
        return max(0, status_bytes("VmHWM") - before)

    call()  # loads what it needs
    with ThreadPoolExecutor(1) as pool:  # a new thread has kept no scratch from earlier calls
        return pool.submit(watched).result()


def _in_worker(name: str, seed: int, draw: int, eager: bool) -> dict[str, int]:
    job = catalogue.by_name(seed, draw)[name].build(1.0)
    calls = {"ours": job.ours} | ({"eager": job.plain(False)} if eager else {})
    return {contender: _added_bytes(call) for contender, call in calls.items()}


def peak_memory(name: str, seed: int, draw: int, eager: bool) -> dict[str, int]:
    """Of a cell of `catalogue.by_name(seed, draw)`: ours and, if asked for, the eager reference's."""
    return _worker().submit(_in_worker, name, seed, draw, eager).result()
