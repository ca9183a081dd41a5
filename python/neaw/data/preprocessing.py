"""The settings that turn raw input into a model's input."""

from dataclasses import dataclass
from numbers import Integral

from neaw.data.columns import parse_columns

DEFAULT_POINTS = 1024
MAX_POINTS = 100_000_000
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")
SCALINGS = ("ball", "box", "centre", "none")


@dataclass(frozen=True)
class Preprocessing:
    """How each cloud is treated. A model file stores these settings, so prediction cannot drift from training.

    Attributes:
        points: Points a cloud. None means the data's own size if all clouds have one size, and 1024 otherwise.
        columns: The columns to use, separated by commas: names from the file, positions counted from 0, or the
            groups `xyz`, `xy`, `normals` and `colour`. Coordinates come first. None means the coordinates alone.
        up_axis: The input's upward axis, which is rotated onto +z.
        scaling: `ball` and `box` centre a cloud and fit it into the unit ball or the cube [-1, 1]; `centre` keeps
            its size; `none` keeps its position too.
        seed: Seeds the sampling of points, and the split of data that comes without one.
        dimensions: Values a point after preprocessing. Filled in from the training data, and checked from then on.
    """

    points: int | None = None
    columns: str | None = None
    up_axis: str = "z"
    scaling: str = "ball"
    seed: int = 0
    dimensions: int | None = None

    def __post_init__(self) -> None:
        self._require_integer("seed", 0, 2**64 - 1)
        for name in ("points", "dimensions"):
            if getattr(self, name) is not None:
                self._require_integer(name, 1, MAX_POINTS)
        if self.columns is not None:
            if isinstance(self.columns, list | tuple):
                object.__setattr__(self, "columns", ",".join(map(str, self.columns)))
            parse_columns(str(self.columns))
        for name, choices in (("up_axis", UP_AXES), ("scaling", SCALINGS)):
            value = str(getattr(self, name)).lower().replace("center", "centre")
            if value not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
            object.__setattr__(self, name, value)

    def _require_integer(self, name: str, low: int, high: int) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
        object.__setattr__(self, name, int(value))  # A NumPy integer would not go into JSON.
