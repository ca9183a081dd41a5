"""STL and GLB meshes, through trimesh. The checks ahead of it catch truncated files, which it reads as empty."""

import io
import struct
from typing import Any

import numpy as np

from neaw.data.columns import AXES, COLOURS, PointTable
from neaw.data.formats.records import content_lines, decode, require_records
from neaw.data.mesh import Mesh

_STL_HEADER_BYTES, _STL_FACE_BYTES = 84, 50


def read_stl(data: bytes) -> PointTable | Mesh:
    if len(data) >= _STL_HEADER_BYTES and b"\0" in data:
        (faces,) = struct.unpack_from("<I", data, _STL_HEADER_BYTES - 4)
        require_records(faces, (len(data) - _STL_HEADER_BYTES) // _STL_FACE_BYTES, "faces")
        if len(data) - _STL_HEADER_BYTES >= (faces + 1) * _STL_FACE_BYTES:
            raise ValueError(f"holds more than the {faces:,} faces that its header claims")
        return _load(data[: _STL_HEADER_BYTES + faces * _STL_FACE_BYTES], "stl")
    lines = content_lines(decode(data).lower())
    if not lines or not lines[-1].replace(" ", "").startswith("endsolid"):
        raise ValueError("truncated, or no STL file: it does not end with endsolid")
    # trimesh gets the corners alone: it stumbles over names, and over the normals of degenerate faces.
    corners = [line for line in lines if line.startswith("vertex")]
    facets = sum(line.startswith("facet") for line in lines)
    if len(corners) != 3 * facets:
        raise ValueError(f"has {len(corners):,} vertices for {facets:,} triangles")
    return _load("\n".join(["solid", *corners, "endsolid"]).encode(), "stl")


def read_glb(data: bytes) -> PointTable | Mesh:
    if data[:4] != b"glTF" or len(data) < 12:
        raise ValueError("is no GLB file")
    require_records(struct.unpack_from("<I", data, 8)[0], len(data), "bytes")
    if b'"KHR_draco_mesh_compression"' in data or b'_meshopt_compression"' in data:
        raise ValueError("holds compressed meshes (Draco or meshopt); export it without compression")
    return _load(data, "glb")


def _load(data: bytes, file_type: str) -> PointTable | Mesh:
    """All of a scene's meshes as one, each where the scene places it; failing meshes, its points."""
    import trimesh

    try:
        scene = trimesh.load_scene(io.BytesIO(data), file_type=file_type, process=False, skip_materials=True)
        placed = [(scene.geometry[name], pose) for pose, name in map(scene.graph.get, scene.graph.nodes_geometry)]
    except Exception as error:  # trimesh has no error type of its own.
        raise ValueError(f"is damaged ({type(error).__name__}: {error})") from error
    meshes = [(part, pose) for part, pose in placed if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    parts: list[tuple[Any, np.ndarray]] = [*meshes] or [p for p in placed if isinstance(p[0], trimesh.PointCloud)]
    if not parts:
        raise ValueError("holds no faces")

    values = np.concatenate([np.asarray(part.vertices) @ pose[:3, :3].T + pose[:3, 3] for part, pose in parts])
    vertices = PointTable(values, AXES)
    if all(part.visual.kind == "vertex" and len(part.visual.vertex_colors) for part, _ in parts):
        colours = np.concatenate([part.visual.vertex_colors[:, :3] for part, _ in parts])
        vertices = PointTable(np.hstack([values, colours]), AXES + COLOURS)
    if not meshes:
        return vertices
    faces, start = [], 0
    for part, pose in meshes:
        mirrored = np.linalg.det(pose[:3, :3]) < 0
        faces.append(np.asarray(part.faces)[:, :: -1 if mirrored else 1] + start)
        start += len(part.vertices)
    corners = np.concatenate(faces).ravel()
    return Mesh.from_polygons(vertices, np.full(len(corners) // 3, 3), corners)
