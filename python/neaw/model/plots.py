"""Pictures of what an encoder has learned."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from neaw.model.features import Activity
from neaw.plotting import COLORS, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_COLUMNS = 3


def plot_activity(activities: Mapping[str, Activity]) -> "Figure":
    """Each neuron's share of the wins, in a panel for each titled activity."""
    columns = min(len(activities), MOST_COLUMNS)
    figure, axes = new_figure(math.ceil(len(activities) / columns), columns, panel=(5.0, 3.2))
    for ax in axes.flat[len(activities) :]:
        ax.remove()
    for ax, (title, activity) in zip(axes.flat, activities.items(), strict=False):
        draw_shares(ax, activity.shares.numpy())
        summary = f"{activity.live_neurons} live neurons, variance {activity.variance:.3f}"
        ax.set_title(f"{title}: {summary}", fontsize="medium")
    return figure


def draw_shares(ax: "Axes", shares: np.ndarray, color: str = COLORS[0]) -> None:
    (live,) = shares.nonzero()
    ax.vlines(live, 0, shares[live], color=color, linewidth=1.2)
    ax.set(xlabel="neuron", ylabel="share of wins", xlim=(-0.02 * len(shares), 1.02 * len(shares)), ylim=(0, None))
