"""NeAW's Figure 5: activity variance and accuracy over the encoder's epochs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from neaw.experiments.paper import local
from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.study import Study, cell
from neaw.experiments.paper.trial import UNTRAINED, Trial
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.plotting import CONTROL
from neaw.training import EncoderTrainer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True

EPOCHS = {"quick": 2, "short": 10, "paper": 50}
PROBED = (0, 1, 2, 5, 10, 20, 50)
"""After these epochs a new classifier is trained. The first is the untrained control."""


def curve(**job: Any) -> list[dict[str, Any]]:
    trial = Trial(**job)
    parts, scores = trial.load(), []

    def probe(trainer: EncoderTrainer) -> None:
        if trainer.epoch in PROBED:
            scores.append(local.score_encoder(trial, parts, trainer))

    trainer = local.start_training(trial, parts)
    probe(trainer)
    trainer.run(probe)
    return scores


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    study = Study(sweep, request)
    best = study.tuned(("neaw-h", "neaw-ah", "neaw"))
    trials = [replace(trial, epochs=EPOCHS[study.size.name]) for trial in best if trial.method != UNTRAINED]
    cells = [
        cell(trial) | {"by_epoch": [list(runs) for runs in zip(*curves, strict=True)]}
        for trial, curves in zip(trials, study.test(trials, curve), strict=True)
    ]
    epochs = PROBED[: len(cells[0]["by_epoch"])]
    return {"schedule": study.describe(trials[0]), "epochs": epochs, "cells": cells}


def tabulate(numbers: show.Numbers) -> str:
    def column(place: int) -> Any:
        return lambda cell: f"{show.percent(runs := cell['by_epoch'][place])}% / {show.mean(runs, 'variance'):.3f}"

    names = [f"epoch {epoch}" if epoch else "accuracy / variance, untrained" for epoch in numbers["epochs"]]
    return show.table(numbers, {name: column(place) for place, name in enumerate(names)})


def draw(numbers: show.Numbers) -> "Figure":
    figure, axes = show.titled_figure(numbers, 2, 2, panel=(4.5, 2.8), sharex=True)
    for column, cells in zip(axes.T, show.by_init(numbers), strict=True):
        for ax, name in zip(column, ("variance", "accuracy"), strict=True):
            for each in cells:
                values = [show.mean(runs, name) for runs in each["by_epoch"]]
                ax.plot(numbers["epochs"], values, "o-", color=show.color(each), label=show.title(each))
            ax.axhline(values[0], color=CONTROL, linestyle="--", label="untrained, with NeAW's readout")
        column[0].set(title=f"{cells[0]['init']} init", ylabel="activity variance")
        column[1].set(xlabel="epoch", ylabel="test accuracy")
    axes[0, 0].legend(fontsize="small")
    return figure
