"""The reproductions: every public module of `neaw.experiments.reproductions` is one."""

import ast
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from neaw.storage import atomic_write, write_json

if TYPE_CHECKING:
    from neaw.experiments.sweep import Sweep

_FOLDER = Path(__file__).parent / "reproductions"
SCHEDULES = ("short", "paper")


@dataclass(frozen=True)
class Request:
    quick: bool = False
    """A grid that runs in seconds, to try the command; it shows little."""
    seeds: int | None = None
    """How many seeds each cell gets, in place of the reproduction's own number."""
    data: Path | str | None = None
    """A Path if it exists, else a data set's name."""
    device: str = "cpu"
    schedule: str | None = None
    """One of SCHEDULES, for the reproductions of the NeAW paper; None is the short one. `quick` overrides it."""


class Reproduction(Protocol):
    """A module whose docstring's first line says what it shows.

    It may also define `draw(numbers) -> Figure`, `TAKES_DATA = True` if it reads `request.data`, and
    `TAKES_SCHEDULE = True` if it reads `request.schedule`.
    """

    def measure(self, sweep: "Sweep", request: Request) -> Any:
        """The numbers, as JSON values. All slow work goes through `sweep.map`."""

    def tabulate(self, numbers: Any) -> str:
        """The numbers as Markdown."""


def available() -> dict[str, str]:
    """Each reproduction's name and summary. Read from the source, since importing them all would take seconds."""
    docstrings = {
        file.stem.replace("_", "-"): ast.get_docstring(ast.parse(file.read_bytes())) or ""
        for file in sorted(_FOLDER.glob("[!_]*.py"))
    }
    return {name: docstring.partition("\n")[0] for name, docstring in docstrings.items()}


def markdown_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def reproduce(name: str, out: Path, request: Request, log: Callable[[str], None] | None = None) -> list[Path]:
    """Write a reproduction's table, numbers and figure into `out`, and return their paths; none on later ranks."""
    if name not in available():
        raise ValueError(f"there is no reproduction {name!r}; choose one of {', '.join(available())}")
    if request.seeds is not None and request.seeds < 1:
        raise ValueError(f"seeds is {request.seeds}; it must be at least 1")
    if request.schedule not in (None, *SCHEDULES):
        raise ValueError(f"there is no schedule {request.schedule!r}; choose one of {', '.join(SCHEDULES)}")
    from neaw.experiments.sweep import open_sweep
    from neaw.plotting import save_figure

    module: Reproduction = importlib.import_module(f"neaw.experiments.reproductions.{name.replace('-', '_')}")
    if request.data is not None and not getattr(module, "TAKES_DATA", False):
        raise ValueError(f"{name} makes its own data, so it takes no --data")
    if request.schedule and not getattr(module, "TAKES_SCHEDULE", False):
        raise ValueError(f"{name} has only one schedule, so it takes no --schedule")

    def is_output(file: Path) -> bool:
        return file.parent == out.resolve() and file.suffix in (".md", ".json", ".png")

    with open_sweep(out / "runs", log, is_output) as sweep:
        numbers = module.measure(sweep, request)
    if sweep.rank:
        return []

    # Results of other options get other names, so that none replaces another.
    data = "" if request.data is None else f"-{Path(request.data).resolve().stem}"
    size = "-quick" if request.quick else "-paper" * (request.schedule == "paper")
    stem = name + data + size + (f"-{request.seeds}-seeds" if request.seeds else "")
    written = [out / f"{stem}.md", out / f"{stem}.json"]
    with atomic_write(written[0]) as temporary:
        temporary.write_text(module.tabulate(numbers) + "\n", encoding="utf-8")
    write_json(written[1], {"version": 1, "name": name, "quick": request.quick, "numbers": numbers})
    if hasattr(module, "draw"):
        written.append(out / f"{stem}.png")
        save_figure(module.draw(numbers), written[2])
    return written
