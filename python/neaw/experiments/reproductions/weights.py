"""NeAW's Figure 20: the last layer's weights after each rule."""

from typing import TYPE_CHECKING

from neaw.analysis.plots import draw_weights
from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.portrait import portrait
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    keep = ("busiest_weights", "top_weight_share", "largest_norm")
    return Study(sweep, request).inspect(portrait, ("hebb", "grossberg", "oja", "neaw"), keep)


def tabulate(numbers: show.Numbers) -> str:
    return show.table(
        numbers,
        {
            "step size": lambda cell: cell["step"],
            "largest norm": lambda cell: f"{cell['largest_norm']:.3g}",
            "the top 1% of entries' share of the squares": lambda cell: f"{cell['top_weight_share']:.3f}",
        },
    )


def draw(numbers: show.Numbers) -> "Figure":
    def panel(ax: "Axes", cell: show.Cell) -> None:
        draw_weights(ax, cell["busiest_weights"])
        ax.set_ylabel("busiest neurons")

    return show.cell_grid(numbers, panel, (3.2, 2.2))
