"""One reader for each file format. A reader takes the file's bytes and raises ValueError for a fault in them."""

from collections.abc import Callable

from neaw.data.columns import PointTable
from neaw.data.formats.las import read_las
from neaw.data.formats.npy import read_npy
from neaw.data.formats.obj import read_obj
from neaw.data.formats.off import read_off
from neaw.data.formats.pcd import read_pcd
from neaw.data.formats.ply import read_ply
from neaw.data.formats.scene import read_glb, read_stl
from neaw.data.formats.text import read_text
from neaw.data.mesh import Mesh

READERS: dict[str, Callable[[bytes], PointTable | Mesh]] = {
    "off": read_off,
    "ply": read_ply,
    "obj": read_obj,
    "stl": read_stl,
    "glb": read_glb,
    "pcd": read_pcd,
    "las": read_las,
    "laz": read_las,
    "npy": read_npy,
    **dict.fromkeys(("xyz", "xyzn", "xyzrgb", "pts", "txt", "csv", "tsv", "asc"), read_text),
}
