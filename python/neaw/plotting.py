"""The one style of every figure. Figures are made without pyplot, so no display or global state is involved."""

import os
from typing import TYPE_CHECKING

import numpy as np

from neaw.storage import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
"""Colours that readers with colour blindness can tell apart; lines take them in this order."""

CONTROL = "#888888"
"""The colour of controls and reference lines, such as chance or an untrained network."""


def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    panel: tuple[float, float] = (4.0, 3.2),
    sharex: bool = False,
    sharey: bool = False,
) -> tuple["Figure", np.ndarray]:
    """A figure and its `[rows, columns]` array of axes. `panel` is one axes' width and height in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False)
    for ax in axes.flat:
        ax.set_prop_cycle(color=COLORS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.set_axisbelow(True)
        ax.ticklabel_format(useOffset=False)  # a flat curve near 1 would otherwise read as one around 0
    return figure, axes


def save_figure(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write the figure atomically, in the format that the suffix names."""
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=120)
