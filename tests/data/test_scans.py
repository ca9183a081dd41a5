import io
import struct

import laspy
import numpy as np
import pytest
import trimesh

from support.clouds import off_text, pcd_bytes, ply_bytes, random_cloud

CLOUD = np.tile(random_cloud(), (10, 1))  # The repeats make it compressible.
ENCODINGS = ["ascii", "binary", "binary_compressed"]


def las_bytes(points, compress):
    scan = laspy.create(point_format=2, file_version="1.2")
    scan.header.scales, scan.header.offsets = [0.001] * 3, np.floor(points.min(axis=0))
    scan.x, scan.y, scan.z = points.T
    scan.red, scan.green, scan.intensity = (np.full(len(points), value) for value in (65535, 13107, 12))
    stream = io.BytesIO()
    scan.write(stream, do_compress=compress)
    return stream.getvalue()


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


SAME_CLOUD = {
    **{f"{encoding}.pcd": pcd_bytes(CLOUD, encoding) for encoding in ENCODINGS},
    "windows.pcd": pcd_bytes(CLOUD, "ascii").replace(b"\n", b"\r\n"),
    "reordered.pcd": pcd_bytes(CLOUD[:, [2, 0, 0, 1]], "binary", "z _ x y"),
    "ascii.ply": ply_bytes(CLOUD, []),
    "reordered.ply": ply_bytes(CLOUD[:, ::-1], [], "binary_big_endian", "z y x"),
    "trimesh.ply": trimesh.PointCloud(CLOUD).export(file_type="ply"),
    "trimesh.glb": trimesh.PointCloud(CLOUD).export(file_type="glb"),
    "faceless.off": off_text(CLOUD, []),
    "scan.las": las_bytes(CLOUD, False),
    "scan.LAZ": las_bytes(CLOUD, True),
    "plain.npy": npy_bytes(CLOUD),
    "fortran.npy": npy_bytes(np.asfortranarray(np.hstack([CLOUD, CLOUD]).astype(">f4"))),
    "records.npy": npy_bytes(np.rec.fromarrays(CLOUD.T[::-1], names="Z,Y,X")),
}


@pytest.mark.parametrize("name", SAME_CLOUD)
def test_one_cloud_in_every_format(read, name):
    np.testing.assert_allclose(read(name, SAME_CLOUD[name]), CLOUD, atol=1e-9)


@pytest.mark.parametrize("name", SAME_CLOUD)
def test_a_file_cut_anywhere_is_refused(read, name):
    content = SAME_CLOUD[name]
    for end in [*range(1, 330, 23), len(content) // 2, len(content) - 40]:
        with pytest.raises(ValueError, match=name):
            read(name, content[:end])


@pytest.mark.parametrize("compress", [False, True])
def test_las_survey_coordinates_and_columns(read, compress):
    content = las_bytes(CLOUD * 0.08 + [500_000, 5_000_000, 0], compress)
    cloud = read("scan.laz", content, scaling="ball", columns="xyz,colour,intensity")
    np.testing.assert_allclose(cloud[:, :3], read("near.npy", CLOUD, scaling="ball"), atol=1e-6)
    np.testing.assert_allclose(cloud[0, 3:], [1, 0.2, 0, 12])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pcd_packed_colours_and_missing_returns(read, encoding, caplog):
    packed = np.full((len(CLOUD), 1), 0x00FF3300, np.uint32).view(np.float32)
    holed = np.insert(np.hstack([CLOUD.astype(np.float32), packed]), [3, 9], np.nan, axis=0)
    cloud = read("scan.pcd", pcd_bytes(holed, encoding, "x y z rgb"), columns="colour", points=len(CLOUD))
    np.testing.assert_array_equal(cloud[:, :3], CLOUD)
    np.testing.assert_allclose(cloud[0, 3:], [1, 0.2, 0])
    assert "dropped 2 NaN points" in caplog.text


def with_las_field(content, offset, value):
    return content[:offset] + struct.pack("<I", value) + content[offset + 4 :]


BAD = {
    **{f"{e}.pcd": (pcd_bytes(CLOUD, e).replace(b"POINTS 200", b"POINTS 4000000000"), "claims 4,0") for e in ENCODINGS},
    "billions.las": (with_las_field(SAME_CLOUD["scan.las"], 107, 4 * 10**9), "claims 4,0"),
    "billions.laz": (with_las_field(SAME_CLOUD["scan.LAZ"], 107, 4 * 10**9), "claims 4,0"),
    "millions.laz": (with_las_field(SAME_CLOUD["scan.LAZ"], 107, 9 * 10**7), "truncated"),
    "records.las": (with_las_field(SAME_CLOUD["scan.las"], 100, 4 * 10**9), "claims 4,0"),
    "billions.npy": (npy_bytes(CLOUD).replace(b"(200, 3), }       ", b"(4000000000, 3), }"), "claims 12,0"),
    "pickle.npy": (npy_bytes(np.array([{}], dtype=object)), "pickled"),
    "vector.npy": (npy_bytes(np.ones(9)), "shape"),
    "none.npy": (npy_bytes(np.ones((0, 3))), "no points"),
    "none.ply": (ply_bytes([], []), "no points"),
    "fields.pcd": (pcd_bytes(CLOUD, "binary").replace(b"SIZE 4 4 4", b"SIZE 4 4"), "do not agree"),
    "missing.pcd": (pcd_bytes(CLOUD * np.nan, "ascii"), "every one is NaN"),
}


@pytest.mark.parametrize("name", BAD)
def test_faults_name_the_file_and_the_cause(read, name):
    content, cause = BAD[name]
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(name, content)
