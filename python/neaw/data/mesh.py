"""Triangle meshes, and uniform samples of their surface."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neaw.data.columns import AXES, COLOURS, NORMALS, PointTable, Selection
from neaw.data.polygons import triangulate


@dataclass(frozen=True)
class Mesh:
    """`vertices` [V, 3] float64, `faces` [F, 3], and optionally the vertices' `colours` [V, 3]."""

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None

    @classmethod
    def from_polygons(cls, table: PointTable, sizes: np.ndarray, corners: np.ndarray) -> "Mesh":
        """Check and triangulate what a file holds: its vertices, each polygon's size, and all corners in a row."""
        vertices = table.take(Selection(AXES, 3)).T
        wild = (corners < 0) | (corners >= len(vertices))
        if wild.any():
            face = np.searchsorted(np.cumsum(sizes), wild.argmax(), side="right")
            raise ValueError(f"face {face} uses a vertex that is not among the {len(vertices):,} in the file")
        if not abs(vertices).max(initial=0) < 1e30:
            vertex = (abs(vertices) < 1e30).all(axis=1).argmin()
            raise ValueError(f"vertex {vertex} is NaN, infinite or out of range: {vertices[vertex].tolist()}")
        faces = triangulate(vertices, sizes, corners)
        if not len(faces):
            raise ValueError("the mesh has no area: no face has three corners")
        coloured = set(COLOURS) <= set(table.names or ())
        return cls(vertices, faces, table.take(Selection(COLOURS, 0)).T if coloured else None)

    def sample(self, count: int, seed: int) -> PointTable:
        """Points spread evenly by area, with their faces' normals. They depend on the mesh and the seed alone."""
        by_axis = np.ascontiguousarray(self.vertices.T)
        a, b, c = (by_axis.take(corner, axis=1) for corner in self.faces.T)
        u, v = b - a, c - a
        normals = np.array([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]])
        areas = np.sqrt(np.einsum("df,df->f", normals, normals))
        cumulative = np.cumsum(areas)
        # Corners on one line leave an area of rounding errors, not of zero.
        if not cumulative[-1] > 1e-12 * np.einsum("df,df->", u, u):
            raise ValueError("the mesh has no area: all its faces are degenerate")

        shares, order, s, t = _draws(count, seed)
        face = np.searchsorted(cumulative, shares * cumulative[-1], side="right")[order]
        points = a.take(face, axis=1) + s * u.take(face, axis=1) + t * v.take(face, axis=1)
        columns = [points, normals.take(face, axis=1) / areas[face]]
        if self.colours is None:
            return PointTable(np.concatenate(columns).T, AXES + NORMALS)
        columns.append(np.einsum("kn,nkc->cn", np.array([1 - s - t, s, t]), self.colours[self.faces[face]]))
        return PointTable(np.concatenate(columns).T, AXES + NORMALS + COLOURS)


@lru_cache(maxsize=2)
def _draws(count: int, seed: int) -> tuple[np.ndarray, ...]:
    """Places along the total area (sorted, for a fast search), their shuffle, and coordinates within a triangle."""
    rng = np.random.default_rng(seed)
    shares, s, t = rng.random((3, count))
    outside = s + t > 1
    return np.sort(shares), rng.permutation(count), np.where(outside, 1 - s, s), np.where(outside, 1 - t, t)
