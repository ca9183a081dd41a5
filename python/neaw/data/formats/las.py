"""LAS and LAZ scans, through laspy."""

import io
import struct

import numpy as np

from neaw.data.columns import AXES, PointTable, canonical_name
from neaw.data.formats.records import as_columns, require_records
from neaw.data.preprocessing import MAX_POINTS

_CHUNK_POINTS = 1_000_000
_HEADER_BYTES, _RECORD_HEADER_BYTES = 227, 54
_STANDARD_COLUMNS = ("intensity", "classification", "red", "green", "blue", "nir")


def read_las(data: bytes) -> PointTable:
    try:
        import laspy
    except ModuleNotFoundError:
        raise ModuleNotFoundError("LAS and LAZ files need laspy: pip install 'laspy[lazrs]'") from None
    if data[:4] != b"LASF" or len(data) < _HEADER_BYTES:
        raise ValueError("truncated, or no LAS file")
    # laspy would go on reading empty records for as long as the header claims.
    require_records(struct.unpack_from("<I", data, 100)[0], len(data) // _RECORD_HEADER_BYTES, "header records")
    try:
        # One thread: files are already read in parallel.
        with laspy.open(io.BytesIO(data), laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
            header, layout = reader.header, reader.header.point_format
            if header.are_points_compressed:
                _check_chunk_table(data, header.offset_to_point_data)
            else:
                require_records(header.point_count, (len(data) - header.offset_to_point_data) // layout.size, "points")
            if header.point_count > MAX_POINTS:
                raise ValueError(f"the header claims {header.point_count:,} points; the limit is {MAX_POINTS:,}")
            names = [*AXES, *(name for name in layout.dimension_names if name in _STANDARD_COLUMNS)]
            names += [extra.name for extra in layout.extra_dimensions if extra.num_elements == 1]
            # By chunks, so that a false count fails before it takes any memory.
            chunks = [as_columns([chunk[name] for name in names]) for chunk in reader.chunk_iterator(_CHUNK_POINTS)]
    except (laspy.LaspyException, RuntimeError, struct.error, LookupError, OverflowError) as error:
        raise ValueError(f"truncated or damaged ({error})") from error
    if not chunks:
        raise ValueError("holds no points")
    return PointTable(np.concatenate(chunks), tuple(map(canonical_name, names)))


def _check_chunk_table(data: bytes, points_at: int) -> None:
    """The decompressor allocates for as many chunks as the table claims, and aborts the process if it cannot."""
    (table_at,) = struct.unpack_from("<q", data, points_at)
    if table_at == -1:  # A writer that could not seek back puts the table's place last.
        (table_at,) = struct.unpack_from("<q", data, len(data) - 8)
    if table_at > points_at:
        require_records(table_at + 8, len(data), "bytes")
        require_records(struct.unpack_from("<I", data, table_at + 4)[0], table_at - points_at, "chunks")
