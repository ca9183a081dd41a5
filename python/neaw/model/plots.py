"""Pictures of what an encoder has learned."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from neaw.model.features import Activity
from neaw.plotting import COLORS, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_activity(activities: Mapping[str, Activity]) -> "Figure":
    """Each neuron's share of the wins, in a panel for each titled activity."""
    figure, axes = new_figure(1, len(activities), panel=(5.0, 3.2))
    for ax, (title, activity) in zip(axes.flat, activities.items(), strict=True):
        draw_shares(ax, activity.shares.numpy())
        summary = f"{activity.live_neurons} live neurons, variance {activity.variance:.3f}"
        ax.set_title(f"{title}: {summary}", fontsize="medium")
    return figure


def draw_shares(ax: "Axes", shares: np.ndarray, color: str = COLORS[0]) -> None:
    (live,) = shares.nonzero()
    ax.vlines(live, 0, shares[live], color=color, linewidth=1.2)
    ax.set(xlabel="neuron", ylabel="share of wins", xlim=(-0.02 * len(shares), 1.02 * len(shares)), ylim=(0, None))
