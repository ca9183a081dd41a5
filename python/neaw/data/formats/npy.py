"""NumPy's .npy format, alone or inside an .npz. Nothing is ever unpickled."""

import io
import math
import tokenize
from typing import IO, NamedTuple

import numpy as np

from neaw.data.columns import PointTable, canonical_name
from neaw.data.formats.records import as_columns, require_records
from neaw.data.prepare import as_table


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def read_array_header(stream: IO[bytes], stream_bytes: int) -> ArrayHeader:
    """Read and check an array's header, which leaves the stream at the values."""
    try:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        header = ArrayHeader(*read(stream))
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"truncated, or no NumPy array ({error})") from None
    if header.dtype.hasobject:
        raise ValueError("holds pickled Python objects, which are never loaded; save plain numbers or strings")
    found = (stream_bytes - stream.tell()) // max(header.dtype.itemsize, 1)
    require_records(math.prod(header.shape), found, "values")
    return header


def read_array(data: bytes) -> np.ndarray:
    read_array_header(io.BytesIO(data), len(data))
    return np.load(io.BytesIO(data), allow_pickle=False)


def read_npy(data: bytes) -> PointTable:
    array = read_array(data)
    if array.dtype.names and array.ndim == 1:
        names = [name for name in array.dtype.names if array.dtype[name].kind in "fiu"]
        if names:
            return PointTable(as_columns([array[name] for name in names]), tuple(map(canonical_name, names)))
    return as_table(array[0] if array.ndim == 3 and len(array) == 1 else array)
