"""NeAW's Figure 6: accuracy with less training data, down to 1%, against the other rules and backpropagation."""

from typing import TYPE_CHECKING

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True

EFFORT = 0.5
"""On a share, backpropagation takes this part of the steps that it takes on all the data."""


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    # As in the paper, the total movement is kept as the data shrinks. So all settings are those chosen on all the data.
    best = study.tuned(("hebb", "grossberg", "oja", "neaw", "backprop"))
    shares = (0.01,) if request.quick else (0.01, 0.05, 0.1, 0.25)
    trials = [study.lengthened(study.rescheduled(each, share), EFFORT) for share in shares for each in best] + best
    numbers = study.compare(trials)
    numbers["schedule"] += "; with less data, other epochs"
    for cell, trial in zip(numbers["cells"], trials, strict=True):
        cell |= {"clouds": len(trial.load().train.labels), "epochs": [trial.settings.epochs, trial.classifier_epochs]}
    return numbers


def tabulate(numbers: show.Numbers) -> str:
    lines: dict[tuple[str, str], dict[int, show.Cell]] = {}
    for cell in numbers["cells"]:
        lines.setdefault((cell["init"], show.title(cell)), {})[cell["clouds"]] = cell
    rows = [[*name, *(show.percent(cell["runs"]) for cell in line.values())] for name, line in lines.items()]
    neaw, backprop = lines["linear", "NeAW"], lines["linear", "backprop"]
    rows.append(["epochs", "encoder + classifier", *("{} + {}".format(*cell["epochs"]) for cell in neaw.values())])
    rows.append(["epochs", "backprop", *(cell["epochs"][0] for cell in backprop.values())])
    header = ["init", "test accuracy, %", *(f"{clouds:,} clouds" for clouds in neaw)]
    return f"{numbers['schedule']}.\n\n{markdown_table(header, rows)}"


def draw(numbers: show.Numbers) -> "Figure":
    return show.accuracy_lines(numbers, "clouds", "training clouds")
