"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed."""

import re
import struct

import numpy as np

from neaw.data.columns import COLOURS, PointTable, canonical_name
from neaw.data.formats.records import as_columns, content_lines, decode, parse_count, parse_rows, require_records

_MAX_VALUES_A_POINT = 10_000


def read_pcd(data: bytes) -> PointTable:
    end = re.search(rb"(?i)(\r?\n|\r)[ \t]*DATA[ \t]+(\w+)[ \t]*(?:\1|\r?\n|\Z)", data)
    if not end:
        raise ValueError("truncated, or no PCD file: it has no DATA line")
    header = {key.upper(): words for key, *words in map(str.split, content_lines(decode(data[: end.start()])))}
    names, record, count = _parse_header(header)
    if not count:
        raise ValueError("holds no points")
    body, encoding = data[end.end() :], end[2].decode().lower()
    if encoding == "ascii":
        fields = _ascii_fields(body, record, count)
    elif encoding == "binary":
        require_records(count, len(body) // record.itemsize, "points")
        records = np.frombuffer(body, record, count)
        fields = [records[name] for name in record.names or ()]
    elif encoding == "binary_compressed":
        fields = _compressed_fields(body, record, count)
    else:
        raise ValueError(f"has the unknown encoding {encoding!r}")

    columns: list[tuple[str, np.ndarray]] = []
    for index, (name, values) in enumerate(zip(names, fields, strict=True)):
        if name in ("rgb", "rgba"):
            columns += zip(COLOURS, _unpack_colours(values[:, 0], record[index].base), strict=True)
        elif name:  # Padding is named `_`.
            columns += [(name + (str(i) if i else ""), column) for i, column in enumerate(values.T)]
    return PointTable(as_columns([column for _, column in columns]), tuple(name for name, _ in columns))


def _parse_header(header: dict[str, list[str]]) -> tuple[list[str], np.dtype, int]:
    try:
        names = [canonical_name(name) for name in header["FIELDS"]]
        repeats = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
        if not any(names) or min(repeats) < 1 or sum(repeats) > _MAX_VALUES_A_POINT:
            raise ValueError
        layout = zip(names, header["TYPE"], header["SIZE"], repeats, strict=True)
        kinds = {"F": "f", "I": "i", "U": "u"}
        record = np.dtype([("", f"<{kinds[kind.upper()]}{int(size)}", (n,)) for _, kind, size, n in layout])
        sides = header.get("POINTS") or [header["WIDTH"][0], header["HEIGHT"][0]]
    except (LookupError, TypeError, ValueError):
        raise ValueError("the header's FIELDS, SIZE, TYPE, COUNT and POINTS are missing or do not agree") from None
    return names, record, parse_count(sides[0], "points") * parse_count((*sides, "1")[1], "points")


def _ascii_fields(body: bytes, record: np.dtype, count: int) -> list[np.ndarray]:
    lines = content_lines(decode(body))
    require_records(count, len(lines), "points")
    if len(lines) > count:
        raise ValueError(f"the header claims {count:,} points, but the file holds {len(lines):,}")
    ends = np.cumsum([record[name].shape[0] for name in record.names or ()])
    return np.split(parse_rows(lines, ends[-1], "point"), ends[:-1], axis=1)


def _compressed_fields(body: bytes, record: np.dtype, count: int) -> list[np.ndarray]:
    packed_bytes = 8 + struct.unpack_from("<I", body.ljust(4, b"\0"))[0]
    require_records(packed_bytes, len(body), "bytes of compressed points")
    require_records(count, struct.unpack_from("<I", body, 4)[0] // record.itemsize, "points")
    unpacked = _decompress_lzf(body[8:packed_bytes])
    require_records(count, len(unpacked) // record.itemsize, "points")
    fields, offset = [], 0
    for name in record.names or ():  # Each field is stored whole, one after the other.
        fields.append(np.frombuffer(unpacked, record[name], count, offset))
        offset += fields[-1].nbytes
    return fields


def _decompress_lzf(packed: bytes) -> bytearray:
    """A control byte below 32 starts a literal run; any other gives the length and distance of a copy."""
    out, at = bytearray(), 0
    try:
        while at < len(packed):
            control = packed[at]
            if control < 32:
                out += packed[at + 1 : at + control + 2]
                at += control + 2
                continue
            length = (control >> 5) + 2
            if length == 9:
                at += 1
                length += packed[at]
            distance = ((control & 31) << 8) + packed[at + 1] + 1
            at += 2
            start = len(out) - distance
            if start < 0:
                raise IndexError
            # A copy that overlaps its own output repeats itself.
            out += (
                out[start : start + length] if length <= distance else (out[start:] * (length // distance + 1))[:length]
            )
    except IndexError:
        raise ValueError("the compressed points are damaged") from None
    return out


def _unpack_colours(packed: np.ndarray, stored: np.dtype) -> list[np.ndarray]:
    """The bits are 0xAARRGGBB, whether they are declared as an integer or a float."""
    with np.errstate(invalid="ignore", over="ignore"):
        bits = packed.astype(np.float32).view(np.uint32) if stored.kind == "f" else packed.astype(np.int64)
        if stored.kind == "f" and packed.dtype == np.float64:
            # In ascii files PCL writes the integer even where it declares a float.
            bits = np.where((packed >= 1) & (packed < 2**32), packed.astype(np.uint32), bits)
    return [(bits >> shift) & 255 for shift in (16, 8, 0)]
