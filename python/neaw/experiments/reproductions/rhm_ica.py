"""Figure 6 of the RHM paper: Hebbian ICA, which has no sameness signal, in narrow, wide and widening networks."""

from typing import TYPE_CHECKING, Any

from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.reproductions._rhm import mean, run_cells
from neaw.experiments.sweep import Sweep
from neaw.plotting import COLORS, CONTROL, new_figure
from neaw.rhm.settings import Settings
from neaw.rhm.shape import Shape

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VOCAB = 4
OVERLAP = "As in the paper, ICA's test set is drawn from all codewords, so it overlaps the training set."


def measure(sweep: Sweep, request: Request) -> dict[str, Any]:
    levels, sizes = (2, [64, 256]) if request.quick else (3, [2048, 16384, 65536])
    widths = [(16, 16), (16, 64)] if request.quick else [(80, 80, 80), (1024, 1024, 1024), (80, 320, 1024)]
    total, rows = Shape.of(levels, VOCAB).codewords, []
    for rule, channels in [*(("ica", each) for each in widths), ("untrained", widths[-1]), ("clapp", widths[0])]:
        # Only ICA may test on training codewords, so the others stop short of P_max.
        usable = [size for size in sizes if rule == "ica" or size < total]
        options: dict[str, Any] = {"overlap": True} if rule == "ica" else {}
        if request.quick and rule != "untrained":
            options["steps"] = 40
        cells = [
            Settings(rule, levels, VOCAB, train_size=size, probe_size=size, channels=channels, **options)
            for size in usable
        ]
        errors = [mean(runs, "test_error") for runs in run_cells(sweep, request, cells)]
        rows.append({"rule": rule, "channels": channels, "test_errors": errors})
    return {"levels": levels, "sizes": sizes, "rows": rows, "note": OVERLAP}


def _label(row: dict[str, Any]) -> str:
    return f"{row['rule']} {'-'.join(map(str, row['channels']))}"


def tabulate(numbers: dict[str, Any]) -> str:
    sizes = numbers["sizes"]
    rows = [
        [_label(row), *(f"{error:.3f}" for error in row["test_errors"])]
        + ["P = P_max"] * (len(sizes) - len(row["test_errors"]))
        for row in numbers["rows"]
    ]
    return f"{markdown_table(['test error', *(f'P = {size}' for size in sizes)], rows)}\n\n{OVERLAP}"


def draw(numbers: dict[str, Any]) -> "Figure":
    figure, axes = new_figure(panel=(7.5, 4.2))
    ax, sizes = axes[0, 0], numbers["sizes"]
    for color, row in zip(COLORS, numbers["rows"], strict=False):
        style = {"color": CONTROL, "linestyle": ":"} if row["rule"] == "untrained" else {"color": color}
        ax.plot(sizes[: len(row["test_errors"])], row["test_errors"], marker="o", label=_label(row), **style)
    ax.axhline(1 - 1 / VOCAB, color=CONTROL, linestyle="--", label="chance")
    ax.set(xscale="log", xlabel="P", ylabel="test error", title=f"L={numbers['levels']}, v={VOCAB}")
    ax.set_xticks(sizes, [*map(str, sizes[:-1]), f"{sizes[-1]} = P_max"])
    ax.minorticks_off()
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), title="channels by layer")
    figure.supxlabel(OVERLAP, fontsize="small")
    return figure
