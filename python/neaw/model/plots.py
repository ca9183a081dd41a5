"""Pictures of what an encoder has learned."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from neaw.model.features import Activity
from neaw.plotting import COLORS, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_activity(activities: Mapping[str, Activity]) -> "Figure":
    """Each neuron's share of the wins, in a panel for each titled activity."""
    figure, axes = new_figure(1, len(activities), panel=(5.0, 3.2))
    for ax, (title, activity) in zip(axes.flat, activities.items(), strict=True):
        shares = activity.shares.numpy()
        (live,) = shares.nonzero()
        ax.vlines(live, 0, shares[live], color=COLORS[0], linewidth=1.2)
        ax.set(xlabel="neuron", ylabel="share of wins", xlim=(-0.02 * len(shares), 1.02 * len(shares)), ylim=(0, None))
        ax.set_title(f"{title}: {len(live)} live neurons, variance {activity.variance:.3f}", fontsize="medium")
    return figure
