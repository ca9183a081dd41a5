import numpy as np
import pytest
import trimesh

from support.clouds import BOX_QUADS, BOX_TRIANGLES, BOX_VERTICES, as_text, obj_text, off_text, ply_bytes

BOX = trimesh.Trimesh(BOX_VERTICES, BOX_TRIANGLES, process=False)
MIXED = BOX_TRIANGLES[:2] + BOX_QUADS[1:]
BINARY = "binary_little_endian"

SAME_BOX = {
    **{f"trimesh.{kind}": BOX.export(file_type=kind) for kind in ("off", "ply", "obj", "stl", "glb")},
    "trimesh_ascii.stl": BOX.export(file_type="stl_ascii"),
    "windows.stl": "\ufeff" + BOX.export(file_type="stl_ascii").upper().replace("\n", "\r\n"),
    "solid_header.stl": b"solid" + BOX.export(file_type="stl")[5:],
    "UPPER.OFF": off_text(),
    "glued.off": off_text().replace("OFF\n", "OFF"),
    "one_line.off": off_text().replace("OFF\n", " OFF "),
    "windows.off": "\ufeff" + off_text().replace("\n", "\r\n"),
    "comments.off": "# Größe\n" + off_text().replace("\n", " # note\n\n"),
    "quads.off": off_text(faces=BOX_QUADS),
    "mixed.off": off_text(faces=MIXED),
    "face_colours.off": off_text(faces=[]).replace("8 0", "8 6") + as_text([4, *q, 0.5, 0.5, 1.0] for q in BOX_QUADS),
    "coloured.off": "C" + off_text(np.hstack([BOX_VERTICES, np.ones((8, 4))])),
    "degenerate.off": off_text([*BOX_VERTICES, [99, 99, 99]], [[0, 0, 8], *BOX_TRIANGLES, [1, 1, 1], [2, 3]]),
    "quads.obj": "\ufeff" + obj_text(faces=MIXED).replace(" ", "\t").replace("\n", " # note\r\n"),
    "textured.obj": "mtllib gone.mtl\nvt 0 0\nvn 0 0 1\n"
    + obj_text(faces=[])
    + as_text(["f", *(f"{i + 1}/1/1" for i in quad)] for quad in BOX_QUADS),
    "relative.obj": "".join(obj_text(BOX_VERTICES[quad], []) + "f -4 -3 \\\n -2 -1\n" for quad in BOX_QUADS),
    "ascii.ply": ply_bytes(faces=MIXED).replace(b"\n", b"\r\n"),
    "quads.ply": ply_bytes(faces=BOX_QUADS, encoding="binary_big_endian"),
    "mixed.ply": ply_bytes(faces=MIXED, encoding=BINARY),
    "mixed_from_quads.ply": ply_bytes(faces=BOX_QUADS[:5] + BOX_TRIANGLES[10:], encoding=BINARY),
}


@pytest.mark.parametrize("name", SAME_BOX)
def test_one_mesh_gives_one_cloud_in_every_form(read, name):
    np.testing.assert_array_equal(read(name, SAME_BOX[name]), read("plain.off", off_text()))


def test_samples_are_uniform_by_area_with_outward_normals(read):
    cloud = read("box.off", off_text(), points=22_000, columns="xyz,normals")
    points, normals = cloud[:, :3], cloud[:, 3:]
    for axis, (side, area) in enumerate([(1, 6), (2, 3), (3, 2)]):
        for level, sign in ((0, -1), (side, 1)):
            on_face = points[:, axis] == level
            assert on_face.sum() == pytest.approx(1000 * area, rel=0.07)
            assert (normals[on_face, axis] == sign).all()
            across = np.delete(points[on_face] / [1, 2, 3], axis, axis=1)
            np.testing.assert_allclose(np.histogram2d(*across.T, bins=2, density=True)[0], 1, atol=0.15)


@pytest.mark.parametrize("first", range(8))
@pytest.mark.parametrize("direction", [1, -1])
def test_concave_faces_are_not_filled_in(read, first, direction):
    outline = [[0, 0], [3, 0], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]]
    face = np.roll(np.arange(8), first)[::direction]
    x, _, z = read("u.obj", obj_text([[x, 5, z] for x, z in outline], [face]), points=7000).T
    cells = np.histogram2d(x, z, bins=3, range=[[0, 3], [0, 3]])[0]
    np.testing.assert_allclose(cells, [[1000, 1000, 1000], [1000, 0, 0], [1000, 1000, 1000]], rtol=0.12)


def test_a_scene_places_its_meshes(read):
    scene = trimesh.Scene()
    scene.add_geometry(BOX)
    scene.add_geometry(BOX, transform=trimesh.transformations.translation_matrix([10, 0, 0]))
    x = read("two.glb", scene.export(file_type="glb"))[:, 0]
    assert ((x <= 1) | (x >= 10)).all()
    assert (x >= 10).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("kind", ["ply", "obj", "glb"])
def test_vertex_colours_are_interpolated(read, kind):
    coloured = BOX.copy()
    coloured.visual.vertex_colors = (BOX_VERTICES / [1, 2, 3] * 255).astype(np.uint8)
    cloud = read(f"box.{kind}", coloured.export(file_type=kind), columns="xyz,rgb")
    np.testing.assert_allclose(cloud[:, 3:], cloud[:, :3] / [1, 2, 3], atol=1e-6)


def test_a_mesh_far_from_the_origin_keeps_its_detail(read):
    far = read("far.off", off_text(BOX_VERTICES / 100 + 5_000_000), scaling="ball")
    np.testing.assert_allclose(far, read("near.off", off_text(), scaling="ball"), atol=1e-6)


WITH_NAN = np.where(np.arange(8)[:, None] == 5, np.nan, BOX_VERTICES)
ON_A_LINE = np.outer(np.arange(8), [0.1, 0.3, 0.7])
BILLIONS = b"4000000000"
BAD = {
    "empty.off": ("", "empty"),
    "blank.off": ("\n\n", "no OFF file"),
    "page.off": ("<html>Not found</html>", "no OFF file"),
    "nan.off": (off_text(WITH_NAN), "vertex 5 is NaN"),
    "nan.obj": (obj_text(WITH_NAN), "vertex 5 is NaN"),
    "nan.ply": (ply_bytes(WITH_NAN, encoding=BINARY), "vertex 5 is NaN"),
    "nan.stl": (trimesh.Trimesh(WITH_NAN, BOX_TRIANGLES, process=False).export(file_type="stl"), "is NaN"),
    "line.off": (off_text(ON_A_LINE), "no area"),
    "point.obj": (obj_text(BOX_VERTICES * 0), "no area"),
    "index.off": (off_text(faces=[[0, 1, 2], [0, 1, 8]]), "face 1 uses a vertex"),
    "negative.off": (off_text(faces=[[0, 1, -1]]), "face 0"),
    "zero.obj": (obj_text(faces=[[-1, 1, 2]]), "face 0"),
    "word.off": (off_text().replace("3.0", "abc", 1), "vertex 1 should be 3 numbers"),
    "billions.off": (off_text().replace("8 12", "4000000000 12"), "claims 4,000,000,000 vertices"),
    "billions.ply": (ply_bytes().replace(b"vertex 8", b"vertex " + BILLIONS), "claims 4,000,000,000 vertices"),
    "faces.ply": (ply_bytes(encoding=BINARY).replace(b"face 12", b"face " + BILLIONS), "claims 4,000,000,000 faces"),
    "billions.stl": (bytes(80) + b"\xff" * 4 + bytes(50), "claims 4,294,967,295 faces"),
    "longer.ply": (ply_bytes(encoding=BINARY).replace(b"face 12", b"face 10"), "more bytes"),
    "vertices.obj": (obj_text(faces=[]), "no faces"),
    "utf16.off": (off_text().encode("utf-16"), "UTF-16"),
    "box.step": (off_text(), "no known kind"),
}


@pytest.mark.parametrize("name", BAD)
def test_faults_name_the_file_and_the_cause(read, name):
    content, cause = BAD[name]
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(name, content)


@pytest.mark.parametrize("name", [name for name in SAME_BOX if "trimesh" in name and "obj" not in name] + ["ascii.ply"])
def test_a_file_cut_anywhere_is_refused(read, name):
    content = SAME_BOX[name]
    for end in range(1, len(content) - 12, 13):
        with pytest.raises(ValueError, match=name):
            read(name, content[:end])
