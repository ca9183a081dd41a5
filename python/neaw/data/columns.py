"""Choosing the columns of a table of points."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

AXES = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLOURS = ("red", "green", "blue")

_GROUPS = {"xyz": AXES, "xy": AXES[:2], "normal": NORMALS, "normals": NORMALS}
_GROUPS |= dict.fromkeys(("colour", "colours", "color", "colors", "rgb"), COLOURS)
_SPELLINGS = {
    "x": "easting east points0 posx positionx pointx coordx xcoord xcoordinate",
    "y": "northing north points1 posy positiony pointy coordy ycoord ycoordinate",
    "z": "elevation elev height altitude alt points2 posz positionz pointz coordz zcoord zcoordinate",
    "nx": "normalx normals0",
    "ny": "normaly normals1",
    "nz": "normalz normals2",
    "red": "r diffusered",
    "green": "g diffusegreen",
    "blue": "b diffuseblue",
    "intensity": "scalarintensity",
}
_CANONICAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_NEVER_COORDINATES = {"", "id", "index", "label", "class", "intensity", "alpha", "nx", "ny", *COLOURS}
_UNIT = re.compile(r"\([^()]*\)|\[[^][]*\]|[ _/](mm|cm|m|ft|in)$")


@lru_cache(maxsize=1024)
def canonical_name(name: str) -> str:
    """One spelling for a column: `//X`, `X (m)` and `Easting` are all `x`."""
    plain = re.sub(r"[\W_]", "", _UNIT.sub("", name.strip().lower()))
    return _CANONICAL.get(plain, plain)


@dataclass(frozen=True)
class Selection:
    """Columns by name or position, of which the first `coordinates` place the point."""

    columns: tuple[str | int, ...]
    coordinates: int

    def rows_of(self, group: tuple[str, ...]) -> list[int]:
        """Where the members of a group stand among the columns after the coordinates."""
        return [self.columns.index(name) for name in group if name in self.columns[self.coordinates :]]


@lru_cache
def parse_columns(text: str) -> Selection:
    columns: list[str | int] = []
    for name in map(canonical_name, re.split("[,+]", text)):
        columns += [int(name)] if name.isdecimal() else _GROUPS.get(name, (name,))
    if "" in columns or len(set(columns)) < len(columns) or re.search(r"(^|[,\d])\s*-\d", text):
        raise ValueError(f"columns must list each name or position once, separated by commas, not {text!r}")
    if columns[0] in NORMALS + COLOURS and not set(AXES) & set(columns):
        columns = [*AXES, *columns]
    coordinates = sum(name in AXES for name in columns) or min(3, len(columns))
    if coordinates < 2 or set(AXES) & set(columns[coordinates:]):
        raise ValueError(f"columns must begin with two or three coordinates, as 'xyz,normals' does, not {text!r}")
    return Selection(tuple(columns), coordinates)


@dataclass(frozen=True)
class PointTable:
    """A point a row. `names` are canonical, or None for columns known only by position."""

    values: np.ndarray
    names: tuple[str, ...] | None = None
    numbered: bool = False  # The first column counts the rows, so it may be an index or a coordinate.

    def default_selection(self) -> Selection:
        if self.names is None:
            return parse_columns("xy" if self.values.shape[1] == 2 else "xyz")
        # An unknown column could be the height; dropping it unasked might flatten the cloud.
        flat = len(self.names) == 2 or set(self.names) - _NEVER_COORDINATES == {"x", "y"}
        return parse_columns("xy" if flat else "xyz")

    def take(self, selection: Selection) -> np.ndarray:
        """The chosen columns as the rows of a new float64 array [D, n], the layout that NumPy reduces fastest."""
        taken = np.empty((len(selection.columns), len(self.values)))
        for row, column in zip(taken, selection.columns, strict=True):
            row[:] = self.values[:, self._position(column)]
        return taken

    def _position(self, column: str | int) -> int:
        width = self.values.shape[1]
        if isinstance(column, str) and self.names is not None and not (column in AXES and self._names_say_nothing()):
            if self.names.count(column) != 1:
                fault = "more than one" if column in self.names else "no"
                raise ValueError(f"has {fault} column {column!r} among {', '.join(self.names)}; choose with `columns`")
            return self.names.index(column)
        if isinstance(column, int):
            position = column
        elif self.numbered:
            raise ValueError("its first column counts the rows; add a header, or give columns='1,2,3' or '0,1,2'")
        elif column in AXES:
            position = AXES.index(column)
        elif column in NORMALS:
            position = self._unnamed_group("normals") + NORMALS.index(column)
        elif column in COLOURS:
            position = self._unnamed_group("colour") + COLOURS.index(column)
        else:
            raise ValueError(f"has no header, so no column {column!r}; give its position in `columns`")
        if position >= width:
            raise ValueError(f"has {width} values a point, so no column {column!r}")
        return position

    def _names_say_nothing(self) -> bool:
        """Two or three columns with names such as `V1, V2, V3` can only be the coordinates, in order."""
        telling = {*AXES, *_NEVER_COORDINATES, "lon", "lng", "long", "longitude", "lat", "latitude"} - {"blue"}
        return self.values.shape[1] <= 3 and not telling & set(self.names or ())

    def _unnamed_group(self, group: str) -> int:
        """Where normals or colours start in a table without a header. Normals are told by their unit length."""
        width = self.values.shape[1]
        rows = self.values[:: max(1, len(self.values) // 256)].astype(np.float64)
        rows = rows[np.isfinite(rows).all(axis=1)]
        # The usual layouts: xyz, perhaps an intensity, then one or two triples.
        starts = {6: [3], 7: [4], 9: [3, 6], 10: [4, 7]}.get(width, [])
        if group == "normals" and width == 7:
            starts = [3, 4]
        # Programs write zeros where they found no normal.
        lengths = {start: np.linalg.norm(rows[:, start : start + 3], axis=1) for start in starts}
        unit = [start for start, each in lengths.items() if each.any() and (abs(each[each > 0] - 1) < 0.02).all()]
        if group == "normals":
            starts = unit
        else:
            starts = [s for s in starts if (width == 6 or s not in unit) and (rows[:, s : s + 3] >= 0).all()]
        if len(starts) != 1:
            raise ValueError(
                f"has {width} unnamed columns and no clear {group} among them; give positions in `columns`"
            )
        return starts[0]
