"""Pictures of the analyses. Each draws on the matplotlib axes that it is given; class names are never read as TeX."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from neaw.plotting import COLORS, CONTROL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED_CLASSES = 50
LONGEST_NAME = 24


def draw_class_activity(ax: "Axes", activity: ArrayLike, class_names: Sequence[Any] = ()) -> None:
    """A row for each class, and a column for each neuron that ever fires."""
    shares = np.asarray(activity)
    firing = (shares > 0).any(0)
    shown = shares[:, firing] if firing.any() else np.zeros((len(shares), 1))
    ax.imshow(shown, cmap="Reds", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    _name_rows(ax, class_names)
    ax.set(xticks=[], xlabel=f"{firing.sum()} firing neurons")


def draw_dissimilarity(
    ax: "Axes", dissimilarity: ArrayLike, class_names: Sequence[Any] = (), largest: float | None = None
) -> None:
    """`largest` gives several panels one colour scale."""
    ax.imshow(np.asarray(dissimilarity), cmap="Blues", vmin=0, vmax=largest)
    _name_rows(ax, class_names)
    ax.set(xticks=[])


def draw_knock_out(ax: "Axes", change: ArrayLike, selectivity: ArrayLike) -> None:
    ax.axhline(0, color=CONTROL, linewidth=0.8)
    ax.scatter(np.asarray(selectivity), np.asarray(change), s=6, color=COLORS[0])
    ax.set(xlabel="the neuron's selectivity", ylabel="change without it")


def draw_weights(ax: "Axes", weight: ArrayLike) -> None:
    """A row for each neuron, with a colour bar."""
    values = np.asarray(weight.detach().cpu() if hasattr(weight, "detach") else weight)
    limit = float(np.abs(values).max()) or 1.0
    image = ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax)
    ax.set(xlabel="input", ylabel="neuron")
    ax.grid(False)


def draw_embedding(ax: "Axes", places: ArrayLike, labels: ArrayLike, classes: int) -> None:
    """Points `[M, 2]` in their classes' colours; grey where the label is -1."""
    colors = np.vstack([_class_colors(classes), [0.6, 0.6, 0.6, 1]])
    across, up = np.asarray(places).T
    ax.scatter(across, up, c=colors[np.asarray(labels)], s=5, linewidths=0)
    ax.set(xticks=[], yticks=[])


def add_class_legend(figure: "Figure", class_names: Sequence[Any]) -> None:
    """The key to `draw_embedding`'s colours, below a figure with a constrained layout."""
    from matplotlib.patches import Patch

    handles = [Patch(color=color) for color in _class_colors(len(class_names))]
    legend = figure.legend(handles, _short(class_names), loc="outside lower center", ncols=10, fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)


def _class_colors(classes: int) -> np.ndarray:
    from matplotlib import colormaps

    return colormaps["tab10"](np.arange(classes)) if classes <= 10 else colormaps["turbo"](np.linspace(0, 1, classes))


def _name_rows(ax: "Axes", class_names: Sequence[Any]) -> None:
    names = _short(class_names) if len(class_names) <= MOST_NAMED_CLASSES else []
    ax.set_yticks(range(len(names)), names, fontsize="x-small", parse_math=False)
    ax.grid(False)


def _short(class_names: Sequence[Any]) -> list[str]:
    return [name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…" for name in map(str, class_names)]
