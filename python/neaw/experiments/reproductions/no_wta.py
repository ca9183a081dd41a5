"""NeAW's Figure 18: the rule on the same network with and without winner-take-all."""

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep

TAKES_DATA = TAKES_SCHEDULE = True


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    trials = study.tuned(("neaw", "no-wta"))
    # The network without WTA needs an untrained control of its own.
    controls = [study.trial("no-wta", trial.init, epochs=0) for trial in trials if trial.method == "no-wta"]
    return study.compare([*trials, *study.tune(controls)])


def tabulate(numbers: show.Numbers) -> str:
    return show.table(numbers, show.ACCURACY)


draw = show.accuracy_bars
