"""OFF meshes. Read here because trimesh takes a truncated file for a smaller mesh, and is several times slower."""

import re

from neaw.data.columns import AXES, COLOURS, NORMALS, PointTable
from neaw.data.formats.records import (
    content_lines,
    decode,
    excerpt,
    parse_count,
    parse_polygons,
    parse_rows,
    require_records,
)
from neaw.data.mesh import Mesh


def read_off(data: bytes) -> PointTable | Mesh:
    lines = content_lines(decode(data)) or [""]
    # Many ModelNet files have their counts glued to the keyword: `OFF700 664 0`.
    keyword = re.match(r"(?:ST)?(C?N?)OFF\s*(.*)", lines[0].upper())
    if not keyword:
        raise ValueError(f"is no OFF file: it begins with {excerpt(lines[0])}")
    start = 1 if keyword[2] else 2
    counts = (keyword[2] or "".join(lines[1:2])).split()
    if len(counts) < 2:
        raise ValueError(f"should give its numbers of vertices and faces, but has {excerpt(' '.join(counts))}")
    vertex_count, face_count = parse_count(counts[0], "vertices"), parse_count(counts[1], "faces")
    first_face = start + vertex_count
    require_records(vertex_count, len(lines) - start, "vertices")
    require_records(face_count, len(lines) - first_face, "faces")

    names = AXES + NORMALS * ("N" in keyword[1]) + COLOURS * ("C" in keyword[1])
    vertices = PointTable(parse_rows(lines[start:first_face], len(names), "vertex"), names)
    if not face_count:
        if len(lines) > first_face:
            raise ValueError(f"the header claims {vertex_count:,} vertices and no faces, but more lines follow")
        return vertices
    return Mesh.from_polygons(vertices, *parse_polygons(lines[first_face : first_face + face_count]))
