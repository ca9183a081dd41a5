"""NeAW's Figure 6: accuracy with less training data, down to 1%, against the other rules and backpropagation."""

from typing import TYPE_CHECKING

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    # As in the paper, the total movement is kept as the data shrinks. So all settings are those chosen on all the data.
    best = study.tuned(("hebb", "grossberg", "oja", "neaw", "backprop"))
    trials = [
        study.trial(
            each.method, each.init, share, movement=each.movement, baseline_lr=each.baseline_lr, readout=each.readout
        )
        for share in ((0.01, 1.0) if request.quick else (0.01, 0.05, 0.1, 0.25, 1.0))
        for each in best
    ]
    numbers = study.compare(trials)
    numbers["schedule"] += "; less data gets more epochs"
    for cell, trial in zip(numbers["cells"], trials, strict=True):
        cell |= {"clouds": len(trial.load().train.labels), "epochs": [trial.settings.epochs, trial.classifier_epochs]}
    return numbers


def tabulate(numbers: show.Numbers) -> str:
    def epochs(cell: show.Cell) -> str:
        return ("{}" if cell["method"] == "backprop" else "{} + {}").format(*cell["epochs"])

    return show.table(numbers, {"clouds": lambda cell: cell["clouds"], "epochs": epochs, **show.ACCURACY})


def draw(numbers: show.Numbers) -> "Figure":
    return show.accuracy_lines(numbers, "clouds", "training clouds")
