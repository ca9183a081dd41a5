"""NeAW's Figures 13 and 15: accuracy and activity variance for each weight of the Hebbian and anti-Hebbian steps."""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.settings import INITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    values = (0.0, 1.0) if request.quick else (0.0, 0.1, 1.0, 2.0)
    # a and b are the step sizes here, so nothing is tuned. With both 0 the encoder is the untrained control.
    trials = [study.trial("neaw", init, a=a, b=b) for init, a, b in product(INITS, values, values)]
    numbers = study.compare(trials)
    for cell, trial in zip(numbers["cells"], trials, strict=True):
        cell |= {"a": trial.a, "b": trial.b, "method": "neaw" if trial.a or trial.b else "untrained"}
    return numbers | {"values": values}


def tabulate(numbers: show.Numbers) -> str:
    return show.table(
        numbers,
        {
            "a": lambda cell: f"{cell['a']:g}",
            "b": lambda cell: f"{cell['b']:g}",
            "test accuracy, %": lambda cell: show.percent(cell["runs"]),
            "variance": lambda cell: show.spread(cell["runs"], "variance", 3),
            "after one epoch": lambda cell: show.rounded_mean(_after_one_epoch(cell), "variance", 3),
        },
    )


def draw(numbers: show.Numbers) -> "Figure":
    ticks = [f"{value:g}" for value in numbers["values"]]
    figure, axes = show.titled_figure(numbers, len(INITS), 3, panel=(3.4, 3.0))
    for row, cells in zip(axes, show.by_init(numbers), strict=True):
        panels = {
            "test accuracy": [show.mean(cell["runs"]) for cell in cells],
            "variance, first epoch": [show.mean(_after_one_epoch(cell), "variance") for cell in cells],
            "variance, last epoch": [show.mean(cell["runs"], "variance") for cell in cells],
        }
        for ax, (name, values) in zip(row, panels.items(), strict=True):
            grid = np.reshape(values, (len(ticks), -1))
            ax.imshow(grid, cmap="Blues", vmin=0, vmax=1)
            for (i, j), value in np.ndenumerate(grid):
                ax.text(j, i, f"{value:.3f}", ha="center", va="center", color="white" if value > 0.6 else "black")
            ax.set_xticks(range(len(ticks)), ticks)
            ax.set_yticks(range(len(ticks)), ticks)
            ax.set(xlabel="b", ylabel="a")
            ax.set_title(f"{name}, {cells[0]['init']}", fontsize="medium")
            ax.grid(False)
    return figure


def _after_one_epoch(cell: show.Cell) -> list[dict[str, float]]:
    return [{"variance": run["variance_by_epoch"][0]} if "variance" in run else {} for run in cell["runs"]]
