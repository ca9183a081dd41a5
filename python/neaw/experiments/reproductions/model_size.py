"""NeAW's Figure 16: accuracy against the model's size, for NeAW and backpropagation."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.baselines import megabytes
from neaw.experiments.paper.study import Study
from neaw.experiments.paper.trial import Trial
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.settings import INITS, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True

NETWORKS = [
    {"widths": (128,), "hidden": ()},
    {"widths": (512,), "hidden": ()},
    {"widths": (64, 128, 256), "hidden": (256,)},
    {},
]
"""Departures from the paper's network. On ModelNet40 the second has the 0.09 MB that the paper singles out."""

WIDENED = 2
"""The largest network has a last layer this many times the paper's, and the settings chosen for the paper's."""


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request, data="modelnet40")
    networks: list[Any] = [{"widths": (16,), "hidden": ()}, {}] if request.quick else NETWORKS
    methods = ("untrained", "neaw", "backprop")
    trials = study.tune([study.trial(m, init, **network) for network in networks for init in INITS for m in methods])
    if not request.quick:
        trials = [trial if trial.hidden else _for_longer(trial) for trial in trials]
    papers = trials[-len(INITS) * len(methods) :]
    if study.size.name == "short":  # Backpropagation at that width would cost as much as all the rest.
        papers = [trial for trial in papers if trial.method != "backprop"]
    trials += [replace(t, widths=(*t.widths[:-1], WIDENED * t.widths[-1])) for t in papers]
    numbers = study.compare(trials)
    numbers["schedule"] += f"; linear classifiers: {trials[0].classifier_epochs} epochs, by backprop {trials[2].epochs}"
    for cell, trial in zip(numbers["cells"], trials, strict=True):
        cell |= {"megabytes": megabytes(trial), "widths": trial.widths, "hidden": trial.hidden}
    return numbers


def _for_longer(trial: Trial) -> Trial:
    """A linear classifier learns slowly, and its network is cheap."""
    if trial.method == "backprop":
        return replace(trial, epochs=min(3 * trial.epochs, Settings.classifier_epochs))
    return replace(trial, classifier_epochs=Settings.classifier_epochs)


def tabulate(numbers: show.Numbers) -> str:
    network = {
        "encoder": lambda cell: " ".join(map(str, cell["widths"])),
        "classifier": lambda cell: " ".join(map(str, cell["hidden"])) or "linear",
        "size, MB": lambda cell: f"{cell['megabytes']:.3g}",
    }
    return show.table(numbers, network | show.ACCURACY)


def draw(numbers: show.Numbers) -> "Figure":
    return show.accuracy_lines(numbers, "megabytes", "size, MB")
