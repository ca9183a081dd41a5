"""PLY clouds and meshes. Read here because trimesh refuses binary files that mix triangles and quads."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neaw.data.columns import PointTable, canonical_name
from neaw.data.formats.records import (
    as_columns,
    content_lines,
    decode,
    excerpt,
    parse_count,
    parse_polygons,
    parse_rows,
    require_records,
)
from neaw.data.mesh import Mesh

_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = dict(zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True))
_TYPES |= {np.dtype(code).name: code for code in "bBhHiIqQefd"}


class _Property(NamedTuple):
    name: str
    code: str  # The type, as `struct` and NumPy both spell it.
    length_code: str = ""  # For a list, the type of its length.


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def noun(self) -> str:
        return {"vertex": "vertices", "face": "faces"}.get(self.name, f"{self.name} records")

    def first_list(self) -> int | None:
        return next((index for index, item in enumerate(self.properties) if item.length_code), None)


# The vertices' table, or the faces' sizes and corners.
_Content = tuple[np.ndarray, ...]


def read_ply(data: bytes) -> PointTable | Mesh:
    if data[:16].removeprefix(b"\xef\xbb\xbf").lstrip()[:3].lower() != b"ply":
        raise ValueError(f"is no PLY file: it begins with {excerpt(decode(data[:20]))}")
    end = re.search(rb"(\r?\n|\r)[ \t]*end_header[ \t]*(?:\1|\r?\n|\Z)", data)
    if not end:
        raise ValueError("truncated: the header has no end_header line")
    order, elements = _parse_header(decode(data[: end.start()]))
    contents = _binary(data, end.end(), order, elements) if order else _ascii(data[end.end() :], elements)
    by_name = {element.name: (element, content) for element, content in zip(elements, contents, strict=True)}
    if "vertex" not in by_name:
        raise ValueError("holds no points")
    element, (values,) = by_name["vertex"]
    vertices = PointTable(values, tuple(canonical_name(item.name) for item in element.properties))
    return Mesh.from_polygons(vertices, *by_name["face"][1]) if "face" in by_name else vertices


def _parse_header(header: str) -> tuple[str, list[_Element]]:
    order, elements = None, []
    for line in header.splitlines():
        match line.lower().split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count]:
                elements.append(_Element(name, parse_count(count, f"{name} records")))
            case ["property", kind, *words] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(" ".join(words), _TYPES[kind]))
            case ["property", "list", length, kind, name, *_] if elements and {length, kind} <= _TYPES.keys():
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[length]))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"cannot read the header line {excerpt(line)}")
    if order is None:
        raise ValueError("the header has no format line")
    elements = [element for element in elements if element.count]
    for element in elements:
        has_list = element.first_list() is not None
        if not element.properties or (element.name, has_list) in (("vertex", True), ("face", False)):
            raise ValueError(f"cannot read {element.noun} with these properties")
        if element.name == "tristrips":
            raise ValueError("holds triangle strips; save it with plain faces")
    return order, elements


def _ascii(body: bytes, elements: list[_Element]) -> Iterator[_Content]:
    lines, start = content_lines(decode(body)), 0
    for element in elements:
        require_records(element.count, len(lines) - start, element.noun)
        own, start = lines[start : start + element.count], start + element.count
        if element.name == "vertex":
            yield (parse_rows(own, len(element.properties), "vertex"),)
        else:
            yield parse_polygons(own, element.first_list() or 0) if element.name == "face" else ()
    if start < len(lines):
        raise ValueError(f"the header claims {start:,} lines of data, but the file holds {len(lines):,}")


def _binary(data: bytes, offset: int, order: str, elements: list[_Element]) -> Iterator[_Content]:
    for element in elements:
        listed = element.first_list()
        if listed is None:
            record = np.dtype([("", order + item.code) for item in element.properties])
            require_records(element.count, (len(data) - offset) // record.itemsize, element.noun)
            records = np.frombuffer(data, record, element.count, offset)
            offset += records.nbytes
            yield (as_columns([records[name] for name in record.names or ()]),)
        else:
            sizes, corners, offset = _binary_lists(data, offset, order, element, listed)
            yield sizes, corners
    # Every value after an inserted byte is garbage, as when a transfer in text mode has changed line ends.
    if data[offset:].strip():
        raise ValueError(f"holds {len(data) - offset:,} more bytes than its header claims")


def _binary_lists(
    data: bytes, offset: int, order: str, element: _Element, listed: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The lengths and items of the list property `listed`, and the offset after the element."""
    sizes: list[int] = []
    items: list[int] = []
    for index in range(element.count):
        start, fields = offset, []
        try:
            for _, code, length_code in element.properties:
                length = struct.unpack_from(order + length_code, data, offset)[0] if length_code else 1
                offset += struct.calcsize(order + length_code)
                fields.append(struct.unpack_from(f"{order}{length}{code}", data, offset))
                offset += struct.calcsize(f"{order}{length}{code}")
        except struct.error:
            require_records(element.count, index, element.noun)
        if index == 0 and (offset - start) * element.count <= len(data) - start:
            # Most files have lists of one length throughout, and then the records are an array.
            lengths = [len(values) for values in fields]
            records = np.frombuffer(data, _record_type(order, element, lengths), element.count, start)
            lists = [i for i, item in enumerate(element.properties) if item.length_code]
            if all((records[f"length{i}"] == lengths[i]).all() for i in lists):
                corners = records[f"items{listed}"].astype(np.int64).ravel()
                return np.full(element.count, lengths[listed]), corners, start + records.nbytes
        sizes.append(len(fields[listed]))
        items += fields[listed]
    return np.array(sizes), np.array(items).astype(np.int64), offset


def _record_type(order: str, element: _Element, lengths: list[int]) -> np.dtype:
    fields: list[tuple[str, str, tuple[int, ...]]] = []
    for index, (_, code, length_code) in enumerate(element.properties):
        if length_code:
            fields.append((f"length{index}", order + length_code, ()))
        fields.append((f"items{index}", order + code, (lengths[index],)))
    return np.dtype(fields)
