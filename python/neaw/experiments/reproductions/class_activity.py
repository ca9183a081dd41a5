"""NeAW's Figures 10 to 12: on which classes each last-layer neuron fires."""

from typing import TYPE_CHECKING

import numpy as np

from neaw.analysis.plots import draw_class_activity
from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.portrait import portrait
from neaw.experiments.paper.study import RULES, Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True

UNSELECTIVE = 0.9
"""A neuron ignores the class if it fires on at least this share of every class's clouds."""


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    return Study(sweep, request).inspect(portrait, RULES, keep=("classes", "class_activity", "selectivity"))


def tabulate(numbers: show.Numbers) -> str:
    return show.table(
        numbers,
        {
            "firing neurons": lambda cell: len(cell["selectivity"]),
            "that ignore the class": lambda cell: (np.min(cell["class_activity"], 0) >= UNSELECTIVE).sum(),
            "mean selectivity": lambda cell: f"{np.mean(cell['selectivity'] or [0]):.3f}",
        },
    )


def draw(numbers: show.Numbers) -> "Figure":
    def panel(ax: "Axes", cell: show.Cell) -> None:
        draw_class_activity(ax, cell["class_activity"], [numbers["class_names"][i] for i in cell["classes"]])

    figure = show.cell_grid(numbers, panel, (3.6, 1.0 + 0.11 * len(numbers["class_names"])), per_row=4)
    figure.colorbar(figure.axes[0].images[0], ax=figure.axes, shrink=0.4, label="share of the class's clouds")
    return figure
