"""NeAW's Table 2: against the same network trained by backpropagation, with labels and as an autoencoder."""

from dataclasses import replace

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.baselines import megabytes
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

TAKES_DATA = TAKES_SCHEDULE = True

BACKPROP_EPOCHS = 40
"""At least these: the table is about the gap to backpropagation, which has not converged after 10 on ModelNet40."""


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    trials = study.tuned(("neaw", "backprop", "autoencoder"))
    if not request.quick:
        trials = [replace(t, epochs=max(t.epochs, BACKPROP_EPOCHS)) if t.method == "backprop" else t for t in trials]
    numbers = study.compare(trials)
    for cell, trial in zip(numbers["cells"], trials, strict=True):
        cell["megabytes"] = megabytes(trial)
    return numbers


def tabulate(numbers: show.Numbers) -> str:
    return show.table(numbers, show.ACCURACY | {"size, MB": lambda cell: f"{cell['megabytes']:.2f}"})


draw = show.accuracy_bars
