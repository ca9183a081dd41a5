"""Whether each rule's defaults solve the RHM on five seeds that they were not tuned on, beside the controls."""

from typing import TYPE_CHECKING, Any

from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.reproductions._rhm import run_cells, sized
from neaw.experiments.sweep import Sweep
from neaw.plotting import CONTROL, new_figure
from neaw.rhm.trainer import CRITERION

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def measure(sweep: Sweep, request: Request) -> list[dict[str, Any]]:
    grid: list[tuple[int, str, int, int]]
    variants: list[tuple[str, dict[str, Any]]] = []
    if request.quick:
        grid = [(3, rule, 2, 4) for rule in ("simclr", "wta", "untrained")]
    else:
        grid = [(8, rule, 3, vocab) for rule in ("clapp", "simclr", "lpl", "untrained") for vocab in (6, 8)]
        grid += [(8, "neaw", 3, 6), (8, "clapp", 4, 6), (8, "clapp", 4, 8)]
        grid += [(4, "wta", levels, vocab) for levels in (3, 4, 5) for vocab in (6, 8)]
        variants = [(rule, {"one_pair": True}) for rule in ("clapp", "simclr", "lpl")]
        variants += [("clapp", {"random_negatives": True}), ("clapp", {"training": "joint"})]
    runs = run_cells(sweep, request, [sized(*cell) for cell in grid], seeds=5)
    runs += run_cells(sweep, request, [sized(8, rule, 3, 6, **options) for rule, options in variants])
    for rule, options in variants:
        grid.append((8, f"{rule} --{options.get('training', next(iter(options))).replace('_', '-')}", 3, 6))
    return [
        dict(
            zip(("multiple", "rule", "levels", "vocab"), cell, strict=True), errors=[r["relative_error"] for r in each]
        )
        for cell, each in zip(grid, runs, strict=True)
    ]


def tabulate(cells: list[dict[str, Any]]) -> str:
    rows = [
        [
            f"`{cell['rule']}`",
            cell["levels"],
            cell["vocab"],
            f"{cell['multiple']} D*",
            f"{sum(error <= CRITERION for error in cell['errors'])} of {len(cell['errors'])}",
            ", ".join(f"{error:.3f}" for error in cell["errors"]),
        ]
        for cell in cells
    ]
    return markdown_table(["rule", "L", "v", "P", "solved", "test error / chance, by seed"], rows)


def draw(cells: list[dict[str, Any]]) -> "Figure":
    figure, axes = new_figure(panel=(7, 1 + 0.24 * len(cells)))
    ax = axes[0, 0]
    for row, cell in enumerate(cells):
        ax.plot(cell["errors"], [row] * len(cell["errors"]), "o", alpha=0.6, color="C0")
    ax.axvline(CRITERION, color=CONTROL, linestyle="--")
    ax.set_yticks(range(len(cells)), ["{rule}, L={levels}, v={vocab}, {multiple} D*".format(**cell) for cell in cells])
    ax.invert_yaxis()
    ax.set(xlabel="test error / chance, one point a seed")
    return figure
