"""NeAW's Figures 2, 8 and 9: each last-layer neuron's share of the activity, for each rule and backpropagation."""

from typing import TYPE_CHECKING

import numpy as np

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.portrait import portrait
from neaw.experiments.paper.study import RULES, Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.model.plots import draw_shares
from neaw.settings import INITS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    cells = study.inspect(portrait, RULES, keep=("wins",))["cells"]
    supervised = study.compare(study.tune([study.trial("backprop", init) for init in INITS]))
    for cell in supervised["cells"]:
        for method, name in (("dense", "firing_before"), ("backprop", "firing")):
            cells.append({"method": method, "init": cell["init"], "wins": cell["runs"][0][name]})
    return {"schedule": supervised["schedule"], "cells": cells}


def tabulate(numbers: show.Numbers) -> str:
    return show.table(
        numbers,
        {
            "live neurons": lambda cell: np.count_nonzero(cell["wins"]),
            "the busiest one's share": lambda cell: f"{_shares(cell).max():.3f}",
        },
    )


def draw(numbers: show.Numbers) -> "Figure":
    def panel(ax: "Axes", cell: show.Cell) -> None:
        draw_shares(ax, _shares(cell), show.color(cell))

    return show.cell_grid(numbers, panel, (3.0, 1.9))


def _shares(cell: show.Cell) -> np.ndarray:
    return np.array(cell["wins"]) / max(1, sum(cell["wins"]))
