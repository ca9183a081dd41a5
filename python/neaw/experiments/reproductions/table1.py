"""NeAW's Table 1: six rules' accuracy and activity variance, from both inits and beside the untrained control."""

from typing import TYPE_CHECKING

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import PAPER_LR, RULES, Study, count
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True

MARKS = "at the paper's rate (no mark: diverged)"


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request, seeds=5)
    numbers = study.compare(study.tuned(RULES))
    trained = [cell for cell in numbers["cells"] if cell["method"] in RULES]
    literal = [study.at_paper_rate(cell["method"], cell["init"]) for cell in trained]
    seeds = study.size.paper_rate_seeds or study.seeds
    for cell, runs in zip(trained, study.test(literal, seeds=seeds), strict=True):
        cell["paper_rate"] = runs
    numbers["schedule"] += (
        f"; at the paper's rate of {PAPER_LR}: {literal[0].epochs} encoder epochs, {count(seeds, 'seed')}"
    )
    return numbers


def tabulate(numbers: show.Numbers) -> str:
    measured = {
        "variance": lambda cell: show.spread(cell["runs"], "variance", 3),
        "of firing wins": lambda cell: show.rounded_mean(cell["runs"], "firing_variance", 3),
        "live neurons": lambda cell: show.rounded_mean(cell["runs"], "live_neurons", 0),
        "components": lambda cell: show.rounded_mean(cell["runs"], "components", 0),
        "accuracy at the paper's rate": lambda cell: show.percent(cell["paper_rate"]) if "paper_rate" in cell else "-",
        "variance at it": lambda cell: show.spread(cell["paper_rate"], "variance", 3) if "paper_rate" in cell else "-",
    }
    return show.table(numbers, show.ACCURACY | measured)


def draw(numbers: show.Numbers) -> "Figure":
    figure = show.accuracy_bars(numbers)
    for ax, cells in zip(figure.axes, show.by_init(numbers), strict=True):
        literal = [100 * show.mean(cell.get("paper_rate", [{}])) for cell in cells]
        (marks,) = ax.plot(literal, "D", color="black", markerfacecolor="white", label=MARKS)
    figure.legend(handles=[marks], loc="outside lower right", fontsize="small")
    return figure
