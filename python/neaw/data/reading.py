"""Reading and preparing many files and stacks, in order, and in parallel where that pays."""

import os
import stat
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from neaw.data.catalogue import Item, Stack, cloud_count
from neaw.data.columns import PointTable
from neaw.data.files import File, blame
from neaw.data.formats import READERS
from neaw.data.mesh import Mesh
from neaw.data.prepare import Prepared, prepare
from neaw.data.preprocessing import DEFAULT_POINTS, Preprocessing
from neaw.data.workers import parallel_map, worker_count

# Work is counted in bytes of text to parse, about 100 MB a second.
_WORK_A_POINT = 25
_WORK_A_JOB = 4_000_000
_WORK_A_WORKER = 30_000_000  # Starting one takes about as long.
_PROBED_ITEMS = 5

Outcome = Prepared | str
"""A prepared cloud, or the file's name and its fault."""


def read_shape(file: File) -> PointTable | Mesh:
    if not file.size:
        mode = os.stat(file.path).st_mode  # Raises if the file is missing.
        raise ValueError("the file is empty" if stat.S_ISREG(mode) else "is a folder or a device, not a file")
    if file.extension not in READERS:
        raise ValueError(f"is of no known kind; readable are {', '.join(READERS)}")
    return READERS[file.extension](file.read())


def guess_preprocessing(items: Sequence[Item], requested: Preprocessing) -> Preprocessing:
    """Fill in `points` and `dimensions` from a few clouds. If others differ in size, the caller must start again."""
    if requested.points and requested.dimensions:
        return requested
    sizes, dimensions = set(), []
    step = max(1, len(items) // _PROBED_ITEMS)
    for item in (item for start in range(step) for item in items[start::step] if cloud_count(item)):
        with suppress(ValueError, OSError):  # The full pass lists the faults.
            shape = next(item.read()) if isinstance(item, Stack) else read_shape(item)
            prepared = prepare(shape, replace(requested, points=1))
            sizes.add(prepared.size)
            dimensions.append(prepared.points.shape[1])
        if sizes and (requested.points or 0 in sizes or len(sizes) > 1 or len(dimensions) == _PROBED_ITEMS):
            break
    points = requested.points or (sizes.pop() if len(sizes) == 1 else 0) or DEFAULT_POINTS
    return replace(
        requested, points=points, dimensions=max(dimensions, key=dimensions.count, default=requested.dimensions)
    )


def prepare_items(items: Sequence[Item], preprocessing: Preprocessing) -> Generator[Outcome, None, None]:
    """An outcome for each cloud of each item."""
    for is_file, run in groupby(items, lambda item: isinstance(item, File)):
        if is_file:
            yield from _prepare_files([item for item in run if isinstance(item, File)], preprocessing)
        else:
            for stack in run:
                assert isinstance(stack, Stack)
                yield from _prepare_stack(stack, preprocessing)


def _prepare_stack(stack: Stack, preprocessing: Preprocessing) -> Iterator[Outcome]:
    with blame(stack.name):
        for index, shape in enumerate(stack.read()):
            try:
                yield prepare(shape, preprocessing)
            except ValueError as error:
                yield f"{stack.name}[{index}]: {error}"


def _prepare_files(files: list[File], preprocessing: Preprocessing) -> Iterator[Outcome]:
    work_a_file = _WORK_A_POINT * (preprocessing.points or DEFAULT_POINTS)
    wanted = min(len(files), sum(file.size + work_a_file for file in files) // _WORK_A_WORKER)
    workers = min(wanted, worker_count()) if wanted > 1 else 1
    if workers == 1:
        yield from (_prepare_file(file, preprocessing) for file in files)
        return
    with closing(parallel_map(partial(_prepare_job, preprocessing), _jobs(files, work_a_file), workers)) as results:
        for outcomes in results:
            yield from outcomes


def _jobs(files: list[File], work_a_file: int) -> Iterator[list[File]]:
    start, work = 0, 0
    for end, file in enumerate(files, 1):
        work += file.size + work_a_file
        if work >= _WORK_A_JOB or end == len(files):
            yield files[start:end]
            start, work = end, 0


def _prepare_job(preprocessing: Preprocessing, files: list[File]) -> list[Outcome]:
    return [_prepare_file(file, preprocessing) for file in files]


def _prepare_file(file: File, preprocessing: Preprocessing) -> Outcome:
    try:
        with blame(file.name):
            return prepare(read_shape(file), preprocessing)
    except ValueError as error:
        return str(error)
