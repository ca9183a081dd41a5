"""NeAW's Figure 19: the rules and backpropagation on MNIST's digits as 2-D clouds."""

import math
from dataclasses import replace

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request, data="mnist")
    best = study.tuned(("hebb", "grossberg", "oja", "neaw", "backprop"))
    if not request.quick:
        # A search can afford only part of MNIST; the test runs take all of it, as the paper's do.
        study.size = replace(study.size, most_clouds=math.inf)
        best = [study.lengthened(study.rescheduled(trial)) for trial in best]
    return study.compare(best)


def tabulate(numbers: show.Numbers) -> str:
    return show.table(numbers, show.ACCURACY)


draw = show.accuracy_bars
