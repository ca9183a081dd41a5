"""NeAW's Figure 19: the rules and backpropagation on MNIST's digits as 2-D clouds."""

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request, data="mnist")
    return study.compare(study.tuned(("hebb", "grossberg", "oja", "neaw", "backprop")))


def tabulate(numbers: show.Numbers) -> str:
    return show.table(numbers, show.ACCURACY)


draw = show.accuracy_bars
