"""What the tables and figures of the NeAW paper's reproductions have in common."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np

from neaw.experiments.registry import markdown_table
from neaw.plotting import COLORS, CONTROL, new_figure
from neaw.settings import INITS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Numbers = dict[str, Any]
"""`schedule`, a line on what was run, and `cells`, each with its `method`, its `init` and what was measured."""

Cell = dict[str, Any]

METHODS = {
    "untrained": ("untrained", CONTROL),
    "hebb": ("Hebb", COLORS[1]),
    "grossberg": ("Grossberg", COLORS[2]),
    "oja": ("Oja", COLORS[3]),
    "neaw-h": ("NeAW-H", COLORS[4]),
    "neaw-ah": ("NeAW-aH", COLORS[5]),
    "neaw": ("NeAW", COLORS[0]),
    "backprop": ("backprop", COLORS[6]),
    "autoencoder": ("autoencoder", COLORS[7]),
    "dense": ("untrained, no WTA", CONTROL),
    "no-wta": ("NeAW, no WTA", COLORS[7]),
}


def title(cell: Cell) -> str:
    return METHODS[cell["method"]][0]


def color(cell: Cell) -> str:
    return METHODS[cell["method"]][1]


def mean(runs: Sequence[dict[str, Any]], name: str = "accuracy") -> float:
    """NaN if any run diverged."""
    return fmean(run.get(name, np.nan) for run in runs)


def rounded_mean(runs: Sequence[dict[str, Any]], name: str, digits: int) -> str:
    value = mean(runs, name)
    return "-" if math.isnan(value) else f"{value:.{digits}f}"


def spread(runs: Sequence[dict[str, Any]], name: str, digits: int, scale: float = 1) -> str:
    """The mean, and with several seeds the standard deviation."""
    if failed := sum(name not in run for run in runs):
        return "diverged" if failed == len(runs) else f"{failed} of {len(runs)} diverged"
    values = [scale * run[name] for run in runs]
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def percent(runs: Sequence[dict[str, Any]]) -> str:
    return spread(runs, "accuracy", 1, 100)


def table(numbers: Numbers, columns: dict[str, Callable[[Cell], object]]) -> str:
    """The schedule, then a row for each cell."""
    rows = [[cell["init"], title(cell), *(column(cell) for column in columns.values())] for cell in numbers["cells"]]
    return f"{numbers['schedule']}.\n\n{markdown_table(['init', 'method', *columns], rows)}"


def titled_figure(numbers: Numbers, rows: int, columns: int, **options: Any) -> tuple["Figure", np.ndarray]:
    figure, axes = new_figure(rows, columns, **options)
    figure.suptitle(numbers["schedule"], fontsize="medium", parse_math=False, wrap=True)
    return figure, axes


def by_init(numbers: Numbers) -> list[list[Cell]]:
    return [[cell for cell in numbers["cells"] if cell["init"] == init] for init in INITS]


def cell_grid(
    numbers: Numbers, draw: Callable[["Axes", Cell], Any], panel: tuple[float, float], per_row: int = 5
) -> "Figure":
    """A panel for each cell. Each init starts a new row."""
    groups = by_init(numbers)
    figure, axes = titled_figure(numbers, len(groups) * math.ceil(len(groups[0]) / per_row), per_row, panel=panel)
    for group, cells in zip(axes.reshape(len(groups), -1), groups, strict=True):
        for ax, cell in zip(group, cells, strict=False):
            ax.set_title(f"{title(cell)}, {cell['init']}", fontsize="medium")
            draw(ax, cell)
        for unused in group[len(cells) :]:
            unused.remove()
    return figure


def accuracy_bars(numbers: Numbers) -> "Figure":
    """A panel for each init, with a bar for each method and a dot for each seed."""
    figure, axes = titled_figure(numbers, 1, len(INITS), panel=(5.0, 3.6), sharey=True)
    for ax, cells in zip(axes.flat, by_init(numbers), strict=True):
        means = [100 * mean(cell["runs"]) for cell in cells]
        ax.bar(range(len(cells)), means, color=[color(cell) for cell in cells])
        for place, cell in enumerate(cells):
            label, ink = ("diverged", "black") if math.isnan(means[place]) else (f"{means[place]:.1f}", "white")
            ax.text(place, 2, label, ha="center", color=ink, fontsize="small")
            ax.plot([place] * len(cell["runs"]), [100 * mean([run]) for run in cell["runs"]], "k.", markersize=3)
        ax.set_xticks(range(len(cells)), map(title, cells), rotation=30, ha="right")
        ax.set(title=f"{cells[0]['init']} init", ylim=(0, 100))
    axes[0, 0].set_ylabel("test accuracy, %")
    return figure


def accuracy_lines(numbers: Numbers, along: str, label: str) -> "Figure":
    """A panel for each init, with a line for each method over the cells' `along`."""
    figure, axes = titled_figure(numbers, 1, len(INITS), panel=(5.0, 3.6), sharey=True)
    for ax, cells in zip(axes.flat, by_init(numbers), strict=True):
        for method in dict.fromkeys(cell["method"] for cell in cells):
            line = [cell for cell in cells if cell["method"] == method]
            accuracies = [100 * mean(cell["runs"]) for cell in line]
            ax.plot([cell[along] for cell in line], accuracies, "o-", color=color(line[0]), label=title(line[0]))
        ax.set(title=f"{cells[0]['init']} init", xscale="log", xlabel=label)
    axes[0, 0].set_ylabel("test accuracy, %")
    axes[0, -1].legend(fontsize="small", loc="lower right")
    return figure


ACCURACY: dict[str, Callable[[Cell], object]] = {
    "step size": lambda cell: cell["step"],
    "readout": lambda cell: cell["readout"],
    "test accuracy, %": lambda cell: percent(cell["runs"]),
}
