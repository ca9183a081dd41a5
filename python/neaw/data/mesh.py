"""Triangle meshes, and uniform samples of their surface."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neaw.data.columns import AXES, COLOURS, NORMALS, PointTable


@dataclass(frozen=True)
class Mesh:
    """`vertices` [V, 3] float64, `faces` [F, 3], and optionally an RGB colour for each face's corners [F, 3, 3]."""

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None

    def sample(self, count: int, seed: int) -> PointTable:
        """Points spread evenly by area, with their faces' normals. They depend on the mesh and the seed alone."""
        self._check()
        a, b, c = (self.vertices.T.take(corner, axis=1) for corner in self.faces.T)
        u, v = b - a, c - a
        normals = np.array([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]])
        areas = np.sqrt(np.einsum("df,df->f", normals, normals))
        cumulative = np.cumsum(areas)
        # Corners on one line leave an area of rounding errors, not of zero.
        if not cumulative[-1] > 1e-12 * (np.vdot(u, u) + np.vdot(v, v)):
            raise ValueError("the mesh has no area: all its faces are degenerate")

        share, s, t = _draws(count, seed)
        face = np.searchsorted(cumulative, share * cumulative[-1], side="right")
        points = a.take(face, axis=1) + s * u.take(face, axis=1) + t * v.take(face, axis=1)
        columns = [points, normals.take(face, axis=1) / areas[face]]
        if self.colours is None:
            return PointTable(np.concatenate(columns).T, AXES + NORMALS)
        columns.append(np.einsum("kn,nkc->cn", np.array([1 - s - t, s, t]), self.colours[face]))
        return PointTable(np.concatenate(columns).T, AXES + NORMALS + COLOURS)

    def _check(self) -> None:
        if not len(self.faces):
            raise ValueError("the mesh has no faces")
        if self.faces.min() < 0 or self.faces.max() >= len(self.vertices):
            face = np.flatnonzero(((self.faces < 0) | (self.faces >= len(self.vertices))).any(axis=1))[0]
            raise ValueError(f"a face joins vertices {self.faces[face].tolist()}, but there are {len(self.vertices)}")
        if not abs(self.vertices).max() < 1e30:
            vertex = np.flatnonzero(~(abs(self.vertices) < 1e30).all(axis=1))[0]
            raise ValueError(f"vertex {vertex} is NaN, infinite or out of range: {self.vertices[vertex].tolist()}")


@lru_cache(maxsize=2)
def _draws(count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point, its place along the total area and its two coordinates within a triangle."""
    share, s, t = np.random.default_rng(seed).random((3, count))
    outside = s + t > 1
    return share, np.where(outside, 1 - s, s), np.where(outside, 1 - t, t)
