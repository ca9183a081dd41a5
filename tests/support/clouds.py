"""Writers of small mesh and cloud files, independent of the readers under test."""

import numpy as np

# A box of 1 x 2 x 3, its quads facing outwards.
BOX_VERTICES = np.array([[x, y, z] for x in (0, 1) for y in (0, 2) for z in (0, 3)], dtype=float)
BOX_QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
BOX_TRIANGLES = [triangle for a, b, c, d in BOX_QUADS for triangle in ([a, b, c], [a, c, d])]


def random_cloud(points=20, columns=3, seed=0):
    """Multiples of 1/8, which every format stores exactly."""
    return np.random.default_rng(seed).integers(-400, 400, (points, columns)) / 8


def as_text(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def off_text(vertices=BOX_VERTICES, faces=BOX_TRIANGLES):
    return f"OFF\n{len(vertices)} {len(faces)} 0\n" + as_text(vertices) + as_text([len(f), *f] for f in faces)


def obj_text(vertices=BOX_VERTICES, faces=BOX_TRIANGLES):
    return as_text(["v", *v] for v in vertices) + as_text(["f", *(i + 1 for i in f)] for f in faces)


def ply_bytes(vertices=BOX_VERTICES, faces=BOX_TRIANGLES, encoding="ascii", names="x y z"):
    header = f"ply\nformat {encoding} 1.0\ncomment a test\nelement vertex {len(vertices)}\n"
    header += "".join(f"property double {name}\n" for name in names.split())
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nproperty uchar flags\nend_header\n"
    if encoding == "ascii":
        return (header + as_text(vertices) + as_text([len(f), *f, 7] for f in faces)).encode()
    order = ">" if "big" in encoding else "<"
    records = [bytes([len(f)]) + np.array(f, order + "i4").tobytes() + b"\7" for f in faces]
    return header.encode() + np.asarray(vertices, order + "f8").tobytes() + b"".join(records)


def pcd_bytes(points, encoding, names="x y z"):
    width, values = len(names.split()), np.asarray(points, "<f4")
    header = f"# .PCD v0.7\nVERSION 0.7\nFIELDS {names}\nSIZE{' 4' * width}\nTYPE{' F' * width}\nCOUNT{' 1' * width}\n"
    header += f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA {encoding}\n"
    if encoding == "ascii":
        return (header + as_text(values)).encode()
    if encoding == "binary":
        return header.encode() + values.tobytes()
    packed = _lzf(values.T.tobytes())
    return header.encode() + np.array([len(packed), values.nbytes], "<u4").tobytes() + packed


def _lzf(data):
    """Compressed by liblzf, which h5py carries."""
    import io

    import h5py

    with h5py.File(io.BytesIO(), "w") as file:
        array = file.create_dataset("a", data=np.frombuffer(data, "u1"), chunks=(len(data),), compression="lzf")
        skipped, packed = array.id.read_direct_chunk((0,))
    assert not skipped
    return packed


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        with path.open("wb") as file:
            np.save(file, content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
