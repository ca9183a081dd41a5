"""Bringing one cloud to a model's size and scale. Every route into a model passes through `prepare`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from neaw.data.columns import COLOURS, NORMALS, PointTable, Selection, parse_columns
from neaw.data.mesh import Mesh
from neaw.data.preprocessing import DEFAULT_POINTS, Preprocessing

_MAX_MAGNITUDE = 1e15  # What the ops accept.
_UP_TO_Z = {
    "x": [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "-x": [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
}


class Prepared(NamedTuple):
    points: np.ndarray  # float32 [N, D]
    size: int  # Points in the input, without the dropped ones; 0 for a mesh.
    dropped: int  # Points left out for being NaN.


def prepare(shape: PointTable | Mesh, preprocessing: Preprocessing) -> Prepared:
    """Select, resample, rotate, centre and scale, in float64. The result depends on nothing but the arguments."""
    count = preprocessing.points or DEFAULT_POINTS
    table = shape.sample(count, preprocessing.seed) if isinstance(shape, Mesh) else shape
    if not len(table.values):
        raise ValueError("holds no points")
    selection = parse_columns(preprocessing.columns) if preprocessing.columns else table.default_selection()
    if preprocessing.dimensions not in (None, len(selection.columns)):
        raise ValueError(f"has {len(selection.columns)}-D points where {preprocessing.dimensions}-D are expected")

    rows = _without_missing(table.take(selection))
    size = rows.shape[1]
    _scale_colours(rows, selection)
    if size != count:
        rows = rows.take(_resampled(size, count, preprocessing.seed), axis=1)
    _turn_upright(rows, selection, preprocessing.up_axis)
    _normalise(rows[: selection.coordinates], preprocessing.scaling)
    return Prepared(rows.T.astype(np.float32, order="C"), size if table is shape else 0, len(table.values) - size)


def _without_missing(rows: np.ndarray) -> np.ndarray:
    if abs(rows).max() <= _MAX_MAGNITUDE:
        return rows
    missing = np.isnan(rows).any(axis=0)
    if missing.all():
        raise ValueError("holds no points: every one is NaN")
    wild = np.flatnonzero((abs(rows) > _MAX_MAGNITUDE).any(axis=0) & ~missing)
    if len(wild):
        raise ValueError(f"point {wild[0]} is infinite or past {_MAX_MAGNITUDE:g}: {rows[:, wild[0]].tolist()}")
    return rows.compress(~missing, axis=1)


def _scale_colours(rows: np.ndarray, selection: Selection) -> None:
    # The stored type does not tell the range: LAS files often keep 8-bit colours in 16 bits.
    if colours := selection.rows_of(COLOURS):
        brightest = rows[colours].max()
        rows[colours] /= 65535 if brightest > 255.5 else 255 if brightest > 1.001 else 1


@lru_cache(maxsize=512)
def _resampled(size: int, count: int, seed: int) -> np.ndarray:
    """Indices of `count` points out of `size`, each used as often as any other, give or take one."""
    copies, rest = divmod(count, size)
    extra = np.random.default_rng([seed, size]).choice(size, rest, replace=False)
    return np.concatenate([np.arange(copies * size) % size, np.sort(extra)])


def _turn_upright(rows: np.ndarray, selection: Selection, up_axis: str) -> None:
    if up_axis == "z":
        return
    if selection.coordinates != 3:
        raise ValueError(f"has 2-D points, to which up_axis={up_axis!r} does not apply")
    for vector in ([0, 1, 2], selection.rows_of(NORMALS)):
        if len(vector) == 3:
            rows[vector] = np.array(_UP_TO_Z[up_axis]) @ rows[vector]


def _normalise(coordinates: np.ndarray, scaling: str) -> None:
    if scaling == "none":
        return
    coordinates -= (coordinates.min(axis=1, keepdims=True) + coordinates.max(axis=1, keepdims=True)) / 2
    if scaling == "ball":
        coordinates /= np.sqrt(np.square(coordinates).sum(axis=0).max()) or 1
    elif scaling == "box":
        coordinates /= abs(coordinates).max() or 1


def as_table(cloud: Any) -> PointTable:
    values = np.asarray(cloud)
    if values.dtype.kind not in "fiu":
        raise ValueError(f"must hold real numbers, not {values.dtype}")
    if values.ndim != 2 or values.shape[1] < 2:
        raise ValueError(f"must have the shape [points, 2 or more columns], not {list(values.shape)}")
    if values.shape[0] in (2, 3) and values.shape[1] > 16:
        raise ValueError(f"has the shape {list(values.shape)}; transpose it, so that each row is a point")
    return PointTable(values)


def raise_for_faults(faults: Sequence[str], total: int, noun: str) -> None:
    """Report all bad inputs in one error."""
    if len(faults) == 1:
        raise ValueError(faults[0])
    if faults:
        raise ValueError("\n  ".join([f"{len(faults)} of {total} {noun} cannot be used:", *faults]))


def dropped_notes(points: int, thinned: int, clouds: int) -> list[str]:
    return [f"dropped {points} NaN points from {thinned} of {clouds} clouds"] if points else []


def resolve_preprocessing(clouds: Any, preprocessing: Preprocessing) -> Preprocessing:
    """Fill in `points` and `dimensions` from training clouds: an array [M, N, D], or a list of arrays [n, D]."""
    _check_collection(clouds)
    if not len(clouds):
        raise ValueError("there are no clouds")
    if preprocessing.points and preprocessing.dimensions:
        return preprocessing
    sizes, faults, dimensions, probe = set(), [], preprocessing.dimensions, replace(preprocessing, points=1)
    for index, cloud in enumerate(clouds):
        try:
            table = as_table(cloud)
            if dimensions and len(table.values) and not np.isnan(table.values).any():
                sizes.add(len(table.values))
            else:
                points, size, _ = prepare(table, probe)
                sizes.add(size)
                dimensions = points.shape[1] if dimensions is None else dimensions
        except ValueError as error:
            faults.append(f"cloud {index}: {error}")
        if len(sizes) > 1 or (sizes and preprocessing.points):
            break
    if not sizes:  # Otherwise `prepare_clouds` lists the faults, all of them.
        raise_for_faults(faults, len(clouds), "clouds")
    own_size = sizes.pop() if len(sizes) == 1 else DEFAULT_POINTS
    return replace(preprocessing, points=preprocessing.points or own_size, dimensions=dimensions)


def prepare_clouds(clouds: Any, preprocessing: Preprocessing) -> np.ndarray:
    """An array [M, N, D] or a list of unequal arrays [n, D], as a model's input: float32 [M, points, dimensions]."""
    _check_collection(clouds)
    if len(clouds) or not (preprocessing.points and preprocessing.dimensions):
        preprocessing = resolve_preprocessing(clouds, preprocessing)
    points = np.empty((len(clouds), preprocessing.points or 0, preprocessing.dimensions or 0), np.float32)
    faults, dropped = [], [0] * len(clouds)
    for index, cloud in enumerate(clouds):
        try:
            points[index], _, dropped[index] = prepare(as_table(cloud), preprocessing)
        except ValueError as error:
            faults.append(f"cloud {index}: {error}")
    raise_for_faults(faults, len(clouds), "clouds")
    for note in dropped_notes(sum(dropped), sum(map(bool, dropped)), len(clouds)):
        logging.getLogger(__name__).warning(note)
    return points


def _check_collection(clouds: Any) -> None:
    if hasattr(clouds, "shape") and len(clouds.shape) != 3 and getattr(clouds, "dtype", None) != np.dtype(object):
        raise ValueError(f"expected clouds [M, N, D] or a list of arrays [n, D], not the shape {list(clouds.shape)}")
