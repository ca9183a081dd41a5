"""Cutting polygons into triangles."""

import numpy as np

MAX_CONCAVE_CORNERS = 5000


def triangulate(vertices: np.ndarray, sizes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Triangles [F, 3] that cover polygons, given by their sizes and all their corners in a row."""
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    # A fan from each polygon's first corner; points and lines give no triangle.
    fan_sizes = np.maximum(sizes - 2, 0)
    starts, fan_starts = np.cumsum(sizes) - sizes, np.cumsum(fan_sizes) - fan_sizes
    owner = np.repeat(np.arange(len(sizes)), fan_sizes)
    second = starts[owner] + np.arange(len(owner)) - fan_starts[owner] + 1
    triangles = np.stack([corners[starts[owner]], corners[second], corners[second + 1]], axis=1)

    # A fan leaves its polygon exactly where one of its triangles faces backwards.
    a, b, c = vertices[triangles.T]
    normals = np.cross(b - a, c - a)
    facing = np.stack([np.bincount(owner, axis, len(sizes)) for axis in normals.T], axis=1)
    backwards = (normals * facing[owner]).sum(axis=1) < -1e-9 * np.square(facing[owner]).sum(axis=1)
    for polygon in np.unique(owner[backwards]):
        ring = corners[starts[polygon] :][: sizes[polygon]]
        if len(ring) > MAX_CONCAVE_CORNERS:
            raise ValueError(
                f"face {polygon} is concave with {len(ring):,} corners; the limit is {MAX_CONCAVE_CORNERS:,}"
            )
        triangles[fan_starts[polygon] :][: len(ring) - 2] = ring[_clip_ears(vertices[ring], facing[polygon])]
    return triangles


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangles of a simple polygon, by cutting off convex corners that hold no other corner."""
    axis = int(abs(normal).argmax())
    points = points - points[0]
    # The polygon in the complex plane, running anticlockwise.
    flat = points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]
    left, at, misses = list(range(len(points))), 0, 0
    triangles: list[list[int]] = []
    uncut = np.ones(len(points), bool)
    # A polygon that crosses itself may run out of ears; the rest of it becomes a fan.
    while len(left) > 3 and misses < len(left):
        ear = [left[(at + step) % len(left)] for step in (-1, 0, 1)]
        a, b, c = flat[ear]
        others = flat[uncut & (flat != a) & (flat != b) & (flat != c)]
        inside = np.all([((others - p) * np.conj(q - p)).imag >= 0 for p, q in ((a, b), (b, c), (c, a))], axis=0)
        if ((c - a) * np.conj(b - a)).imag >= 0 and not inside.any():
            triangles.append(ear)
            uncut[left.pop(at)], misses = False, 0
        else:
            misses += 1
        at = (at + 1) % len(left)
    return np.array(triangles + [[left[0], left[i], left[i + 1]] for i in range(1, len(left) - 1)])
