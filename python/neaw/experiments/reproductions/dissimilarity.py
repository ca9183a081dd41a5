"""NeAW's Figure 7: the dissimilarity between the classes, and what silencing one neuron does to it."""

from typing import TYPE_CHECKING

import numpy as np

from neaw.analysis.plots import draw_dissimilarity, draw_knock_out
from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.portrait import portrait
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    keep = ("dissimilarity", "knock_out", "selectivity")
    return Study(sweep, request).inspect(portrait, ("hebb", "grossberg", "oja", "neaw"), keep)


def tabulate(numbers: show.Numbers) -> str:
    return show.table(
        numbers,
        {
            "norm of the dissimilarity": lambda cell: f"{np.linalg.norm(cell['dissimilarity']):.3f}",
            "correlation of selectivity and knock-out": _correlation,
        },
    )


def draw(numbers: show.Numbers) -> "Figure":
    rows = show.by_init(numbers)
    largest = max(np.max(cell["dissimilarity"]) for cell in numbers["cells"])
    figure, axes = show.titled_figure(numbers, 2 * len(rows), len(rows[0]), panel=(2.8, 2.2))
    for matrices, scatters, cells in zip(axes[::2], axes[1::2], rows, strict=True):
        for matrix, scatter, cell in zip(matrices, scatters, cells, strict=True):
            draw_dissimilarity(matrix, cell["dissimilarity"], largest=largest)
            matrix.set_title(f"{show.title(cell)}, {cell['init']}", fontsize="medium")
            draw_knock_out(scatter, cell["knock_out"], cell["selectivity"])
    figure.colorbar(axes[0, 0].images[0], ax=axes, shrink=0.4, label="1 - cosine")
    return figure


def _correlation(cell: show.Cell) -> str:
    pair = [cell["selectivity"], cell["knock_out"]]
    return f"{np.corrcoef(pair)[0, 1]:.2f}" if all(len(set(values)) > 2 for values in pair) else "-"
