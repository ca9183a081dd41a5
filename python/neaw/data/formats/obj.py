"""Wavefront OBJ meshes. Read here because trimesh misplaces relative indices and fills in concave faces."""

import re

import numpy as np

from neaw.data.columns import AXES, COLOURS, PointTable
from neaw.data.formats.records import content_lines, decode, excerpt, parse_rows
from neaw.data.mesh import Mesh


def read_obj(data: bytes) -> Mesh:
    vertex_lines: list[str] = []
    face_lines, vertices_before = [], []
    for line in content_lines(re.sub(r"\\\r?\n", " ", decode(data))):
        keyword = line[:2].rstrip()
        if keyword == "v":
            vertex_lines.append(line[2:] or line)
        elif keyword == "f":
            face_lines.append(line[2:])
            vertices_before.append(len(vertex_lines))
    if not face_lines:
        raise ValueError("has no faces: it is truncated, no OBJ file, or a cloud, which is best saved as PLY")

    sizes = np.array([len(line.split()) for line in face_lines])
    # A corner is `vertex/texture/normal`.
    words = re.sub(r"(?<=\d)/\S*", "", " ".join(face_lines)).split()
    try:
        corners = np.array(words, dtype=np.int64)
    except (ValueError, OverflowError):
        corners = np.array([int(word) if re.fullmatch(r"-?\d{1,18}", word) else 0 for word in words], np.int64)
    bad = sizes < 3
    bad[np.repeat(np.arange(len(sizes)), sizes)[corners == 0]] = True
    if bad.any():
        face = bad.argmax()
        raise ValueError(f"face {face} should be 3 or more vertex numbers from 1, but is {excerpt(face_lines[face])}")
    # A negative number counts back from the last vertex above the face.
    corners += np.where(corners > 0, -1, np.repeat(vertices_before, sizes))

    names = AXES + COLOURS * (bool(vertex_lines) and all(len(line.split()) >= 6 for line in vertex_lines))
    return Mesh.from_polygons(PointTable(parse_rows(vertex_lines, len(names), "vertex"), names), sizes, corners)
