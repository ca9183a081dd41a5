"""What the formats with a header and counted records have in common."""

import re
from collections.abc import Sequence

import numpy as np


def decode(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("holds NUL bytes, so it is damaged or not UTF-8 text; if it is UTF-16, save it as UTF-8")
    return text


def content_lines(text: str) -> list[str]:
    """The lines that are left without comments and blanks."""
    if "#" in text:
        text = re.sub(r"#[^\r\n]*", "", text)
    return list(filter(None, map(str.strip, text.removesuffix("\x1a").splitlines())))


def parse_count(word: str, noun: str) -> int:
    if not word.isdecimal():
        raise ValueError(f"the header's number of {noun} is {excerpt(word)}")
    return int(word)


def require_records(claimed: int, found: int, noun: str) -> None:
    """Call this before allocating for what a header claims."""
    if found < claimed:
        raise ValueError(f"truncated: the header claims {claimed:,} {noun}, but the file holds {max(found, 0):,}")


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def parse_rows(lines: Sequence[str], width: int, noun: str) -> np.ndarray:
    """The first `width` numbers of each line, as float64."""
    if not lines:
        return np.empty((0, width))
    try:
        return np.loadtxt(lines, usecols=range(width), comments=None, ndmin=2)
    except ValueError:
        for index, line in enumerate(lines):
            try:
                if len([float(word) for word in line.split()[:width]]) == width:
                    continue
            except ValueError:
                pass
            raise ValueError(f"{noun} {index} should be {width} numbers, but is {excerpt(line)}") from None
        raise


def parse_polygons(lines: Sequence[str], skip: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Lines of `n i_1 ... i_n`, after `skip` other values, as each polygon's size and all their corners in a row."""
    try:
        triangles = np.loadtxt(lines, dtype=np.int64, usecols=range(skip, skip + 4), comments=None, ndmin=2)
        if (triangles[:, 0] == 3).all():
            return triangles[:, 0], triangles[:, 1:].ravel()
    except ValueError:
        pass  # The loop names the line.
    sizes: list[int] = []
    corners: list[int] = []
    for index, line in enumerate(lines):
        words = line.split()[skip:]
        size = int(words[0]) if words and words[0].isdecimal() else len(words)
        listed = words[1 : size + 1]
        if len(words) <= size or not all(word.isdecimal() and len(word) < 19 for word in listed):
            raise ValueError(f"face {index} should be a count and that many vertex indices, but is {excerpt(line)}")
        sizes.append(size)
        corners += map(int, listed)
    return np.array(sizes, np.int64), np.array(corners, np.int64)


def as_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns of any numeric types as one table [n, C], each column contiguous."""
    with np.errstate(invalid="ignore"):  # Scanners write signalling NaNs too.
        return np.array(columns, dtype=np.float64).T
