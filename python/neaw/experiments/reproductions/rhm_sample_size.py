"""Figure 4 of the RHM paper: the smallest training set that solves the task, for local, end-to-end and supervised."""

from typing import TYPE_CHECKING, Any

from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.reproductions._rhm import mean, run_cells, sized
from neaw.experiments.sweep import Sweep
from neaw.plotting import COLORS, CONTROL, new_figure
from neaw.rhm.shape import Shape
from neaw.rhm.trainer import CRITERION

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MULTIPLES = (2, 4, 8, 10, 20)
LOSSES = ("clapp", "simclr", "lpl")
END_TO_END = " end to end"
PANELS = {
    "layer-local": [*LOSSES, "wta"],
    "end to end": [*(rule + END_TO_END for rule in LOSSES), "backprop"],
}
LARGEST = {("lpl end to end", 3, 8): 8, ("lpl end to end", 3, 10): 4}
"""Where the search stops early, by method, L and v: these are the slowest runs by far."""


def _possible(levels: int, vocab: int) -> list[int]:
    shape = Shape.of(levels, vocab)
    return [multiple for multiple in MULTIPLES if multiple * shape.critical_size < shape.codewords]


def _smallest(cell: dict[str, Any]) -> int | None:
    return min((multiple for multiple, error in cell["tried"] if error <= CRITERION), default=None)


def _next_multiple(cell: dict[str, Any]) -> int | None:
    """From 4 D*, go down while the task is solved, and up while it is not."""
    possible, tried = _possible(cell["levels"], cell["vocab"]), [multiple for multiple, _ in cell["tried"]]
    if cell["method"] == "untrained":  # the control is shown at the largest size alone
        return None if tried else possible[-1]
    if not tried:
        return possible[min(1, len(possible) - 1)]
    if (smallest := _smallest(cell)) is None:
        largest = LARGEST.get((cell["method"], cell["levels"], cell["vocab"]), possible[-1])
        return next((multiple for multiple in possible if max(tried) < multiple <= largest), None)
    below = [multiple for multiple in possible if multiple < smallest]
    return below[-1] if below and below[-1] not in tried else None


def measure(sweep: Sweep, request: Request) -> list[dict[str, Any]]:
    shapes = [(2, 4), (2, 5)] if request.quick else [(levels, vocab) for levels in (2, 3) for vocab in (6, 8, 10)]
    methods = [method for panel in PANELS.values() for method in panel] + ["untrained"]
    cells: list[dict[str, Any]] = [
        {"method": method, "levels": levels, "vocab": vocab, "tried": []}
        for levels, vocab in shapes
        for method in methods
    ]
    while pending := [(cell, multiple) for cell in cells if (multiple := _next_multiple(cell))]:
        settings = []
        for cell, multiple in pending:
            rule, end_to_end, _ = cell["method"].partition(END_TO_END)
            options: dict[str, Any] = {"training": "end-to-end"} if end_to_end else {}
            if request.quick and rule not in ("wta", "untrained"):
                options["steps"] = 40
            settings.append(sized(multiple, rule, cell["levels"], cell["vocab"], **options))
        for (cell, multiple), runs in zip(pending, run_cells(sweep, request, settings), strict=True):
            cell["tried"] = sorted([*cell["tried"], [multiple, mean(runs)]])
    return cells


def _entry(cell: dict[str, Any]) -> str:
    if smallest := _smallest(cell):
        return f"{smallest} ({dict(cell['tried'])[smallest]:.2f})"
    largest, error = cell["tried"][-1]
    return f"> {largest} ({error:.2f})"


def tabulate(cells: list[dict[str, Any]]) -> str:
    shapes = list(dict.fromkeys((cell["levels"], cell["vocab"]) for cell in cells))
    rows = [
        [method, *(_entry(cell) for cell in cells if cell["method"] == method)]
        for method in dict.fromkeys(cell["method"] for cell in cells)
    ]
    rows.append(["largest size below P_max", *(str(_possible(*shape)[-1]) for shape in shapes)])
    header = ["smallest P / D* (test error / chance)", *(f"L={levels}, v={vocab}" for levels, vocab in shapes)]
    return markdown_table(header, rows)


def draw(cells: list[dict[str, Any]]) -> "Figure":
    figure, axes = new_figure(1, 2, panel=(5.2, 4.6), sharex=True, sharey=True)
    shapes = sorted({Shape.of(cell["levels"], cell["vocab"]) for cell in cells}, key=lambda shape: shape.critical_size)
    sizes = [shape.critical_size for shape in shapes]
    for ax, (title, methods) in zip(axes.flat, PANELS.items(), strict=True):
        for multiple in (2, 4, 8):
            ax.plot(sizes, [multiple * size for size in sizes], color=CONTROL, linewidth=0.6)
            ax.annotate(f"{multiple} D*", (sizes[-1] * 1.3, multiple * sizes[-1]), color=CONTROL, va="center")
        impossible = [
            (s.critical_size, k * s.critical_size)
            for s in shapes
            for k in MULTIPLES
            if k * s.critical_size >= s.codewords
        ]
        ax.plot(*zip(*impossible, strict=True), "x", color=CONTROL, label="impossible: P >= P_max")
        for number, method in enumerate([*methods, "untrained"]):
            color, label = CONTROL if method == "untrained" else COLORS[number], method.removesuffix(END_TO_END)
            ax.plot([], [], "o", color=color, label=label)
            for cell in (cell for cell in cells if cell["method"] == method):
                size, smallest = Shape.of(cell["levels"], cell["vocab"]).critical_size, _smallest(cell)
                height, side = (smallest or cell["tried"][-1][0]) * size, 1.07 ** (number - 2)
                ax.plot(
                    size * side,
                    height,
                    "o" if smallest else "^",
                    color=color,
                    fillstyle="full" if smallest else "none",
                    markersize=5,
                )
        ax.plot([], [], "^", color="black", fillstyle="none", label="not solved at this P")
        ax.set(xscale="log", yscale="log", title=title, xlabel="D* = n_c v^L", xlim=(sizes[0] / 1.4, sizes[-1] * 2.2))
        ax.legend(frameon=False, loc="upper left", fontsize="small")
    axes[0, 0].set_ylabel("smallest P that solves the task")
    return figure
