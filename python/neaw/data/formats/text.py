"""Clouds as text, a point a line: XYZ, PTS, TXT, CSV. Above the points may stand titles, a header and a count."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from neaw.data.columns import PointTable, canonical_name
from neaw.data.formats.dialect import Dialect, detect_dialect, without_comment
from neaw.data.formats.records import decode, excerpt
from neaw.data.prepare import as_table

_SAMPLE_LINES = 30
_MAX_TITLE_LINES = 1000
_MAX_COLUMNS = 1000
_MAX_LINE_CHARACTERS = 100_000
_COUNT_LINE = re.compile(r'\s*"?(\d{1,30})"?[\s,;|"]*')


@dataclass(frozen=True)
class _Layout:
    dialect: Dialect
    width: int  # Fields in a row.
    numeric: tuple[int, ...]  # Those that hold numbers.

    def is_point(self, line: str) -> bool:
        """Whether the line is a point, or a damaged one, rather than a title."""
        line = without_comment(line)
        fields = self.dialect.split(line)
        filled = [fields[index] for index in self.numeric if index < len(fields) and fields[index]]
        words = sum(self.dialect.number(field) is None for field in filled)
        if words:
            return len(fields) == self.width and len(filled) - words >= max(2, words)
        return bool(filled) and not _COUNT_LINE.fullmatch(line)


def read_text(data: bytes) -> PointTable:
    text = decode(data).removesuffix("\x1a")
    lines = text.splitlines()
    if max(map(len, lines), default=0) > _MAX_LINE_CHARACTERS:
        raise ValueError(f"has a line of over {_MAX_LINE_CHARACTERS:,} characters; each line should be one point")
    layout = _detect_layout(lines)
    start = next((index for index, line in enumerate(lines[:_MAX_TITLE_LINES]) if layout.is_point(line)), None)
    if start is None:
        raise ValueError(f"has no points in its first {_MAX_TITLE_LINES} lines")
    layout, names, start = _read_header(lines, start, layout)
    counts = [int(count[1]) for line in lines[:start] if (count := _COUNT_LINE.fullmatch(without_comment(line)))][-1:]

    values = _parse_clean(lines[start:], layout)
    if values is None:
        values = _parse_by_line(lines, start, layout, counts)
        if not text[-1].isspace() and text[-1] == layout.dialect.separator and layout.width - 1 in layout.numeric:
            raise ValueError(f"truncated: the last line is {excerpt(lines[-1])}")
    if counts and sum(counts) != len(values):
        fault = "truncated: " if sum(counts) > len(values) else ""
        raise ValueError(f"{fault}the count line claims {sum(counts):,} points, but the file holds {len(values):,}")
    if names is None:
        as_table(values)  # Refuses a transposed cloud.
    numbered = names is None and values.shape[1] > 3 and len(values) > 8 and bool((np.diff(values[:, 0]) == 1).all())
    return PointTable(values, names, numbered)


def _detect_layout(lines: list[str]) -> _Layout:
    # Lines from all over the file: a scan may begin with thousands of missing returns.
    spread = lines[:: max(1, len(lines) // _SAMPLE_LINES)]
    sample = [line for line in map(without_comment, spread) if re.search(r"(?i)\d|nan", line)]
    if len(sample) < _SAMPLE_LINES // 2:
        sample = [line for line in map(without_comment, lines) if re.search(r"(?i)\d|nan", line)][-_SAMPLE_LINES:]
    dialect = detect_dialect(sample)
    rows = [[dialect.number(field) is not None if field else None for field in dialect.split(line)] for line in sample]
    rows = [row for row in rows if row.count(True) >= 2]
    if not rows:
        first = next((line for line in lines if line.strip()), "")
        raise ValueError(f"holds no points: no line has two numbers; it begins with {excerpt(first)}")
    width = max(Counter(map(len, rows)).items(), key=lambda item: (item[1], item[0]))[0]
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    numeric = tuple(index for index, column in enumerate(columns) if True in column)
    if len(numeric) > _MAX_COLUMNS:
        raise ValueError(f"has over {_MAX_COLUMNS:,} columns of numbers; each line should be one point")
    return _Layout(dialect, width, numeric)


def _read_header(lines: list[str], start: int, layout: _Layout) -> tuple[_Layout, tuple[str, ...] | None, int]:
    """The layout as the header amends it, the numeric columns' names if any, and the first line of points."""
    dialect, width = layout.dialect, layout.width
    if _is_pandas_header(lines[start : start + 5], dialect):
        numeric = tuple(i for i, field in enumerate(dialect.split(lines[start])) if field and i in layout.numeric)
        return _Layout(dialect, width, numeric), None, start + 1

    unrecognised = None
    for index in reversed(range(start)):
        line = re.sub(r"\([^()]*\)|\[[^][]*\]", "", lines[index]).lstrip("#/% ")
        names = [canonical_name(field) for field in dialect.split(line)]
        if not {"x", "y"} <= set(names):  # Programs write `# x y z` above commas, too.
            spaced = [canonical_name(field) for field in re.split(r"[\s,;]+", line.strip())]
            names = spaced if {"x", "y"} <= set(spaced) and len(spaced) == width else names
        commented = not without_comment(lines[index]).strip()
        fits = layout.numeric[-1] < len(names) and not any(names[width:])
        if {"x", "y"} <= set(names):
            if fits:
                # A named column stays, even if the sample saw no number in it.
                axes = {i for i, name in enumerate(names) if name in ("x", "y", "z")}
                numeric = tuple(sorted({*layout.numeric, *axes}))
                return _Layout(dialect, width, numeric), tuple(names[i] for i in numeric), start
            if not commented:
                raise ValueError(f"line {index + 1} names {len(names)} columns, but the rows have {width}")
        elif fits and not commented and dialect.separator and all(names[i] for i in layout.numeric[1:]):
            unrecognised = unrecognised or tuple(names[i] for i in layout.numeric)
    return layout, unrecognised, start


def _is_pandas_header(lines: list[str], dialect: Dialect) -> bool:
    """A frame made from an array has the column names 0, 1, 2."""
    names = [field for field in dialect.split(lines[0]) if field]
    counting = names == [str(index) for index in range(len(names))]
    return counting and len(lines) > 1 and all(dialect.decimal in line for line in lines[1:] if line)


def _parse_clean(lines: list[str], layout: _Layout) -> np.ndarray | None:
    """All points through NumPy's parser, or None if a line needs a closer look."""
    if layout.dialect.decimal == ",":
        if layout.dialect.separator == "," or any("." in line for line in lines):
            return None
        lines = [line.replace(",", ".") for line in lines]
    # Other fields are read as text, not left out, so that NumPy checks each row's length.
    record = np.dtype([("", "f8" if index in layout.numeric else "U0") for index in range(layout.width)])
    try:
        rows = np.loadtxt(lines, record, delimiter=layout.dialect.separator, comments=None, quotechar='"', ndmin=1)
    except ValueError:
        return None
    return rows.view(np.float64).reshape(len(rows), -1)


def _parse_by_line(lines: list[str], start: int, layout: _Layout, counts: list[int]) -> np.ndarray:
    """Handles comments, empty cells and repeated headers, names the line at fault, and adds later `counts`."""
    dialect, preamble = layout.dialect, set(lines[:start])
    values, rows = np.empty((len(lines) - start, len(layout.numeric))), 0
    for number, line in enumerate(lines[start:], start + 1):
        content = without_comment(line)
        fields = dialect.split(content)
        if counts and (count := _COUNT_LINE.fullmatch(content)):  # A PTS file has one for each scan.
            counts.append(int(count[1]))
            continue
        if not any(fields) or line in preamble:
            continue
        if len(fields) <= layout.numeric[-1] or any(fields[layout.width :]):
            fault = "truncated: " if number == len(lines) and len(fields) < layout.width else ""
            raise ValueError(f"{fault}line {number} has {len(fields)} values, not {layout.width}: {excerpt(line)}")
        row = [dialect.number(fields[index]) for index in layout.numeric]
        if None in row:
            raise ValueError(f"line {number}: {excerpt(fields[layout.numeric[row.index(None)]])} is not a number")
        values[rows], rows = row, rows + 1
    return values[:rows]
