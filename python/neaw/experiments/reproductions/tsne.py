"""NeAW's Figure 4: t-SNE of the test clouds' features after each rule."""

from typing import TYPE_CHECKING, Any

import torch

from neaw import analysis
from neaw.analysis.plots import add_class_legend, draw_embedding
from neaw.experiments.paper import presentation as show
from neaw.experiments.paper.local import start_training
from neaw.experiments.paper.study import Study
from neaw.experiments.paper.trial import Trial
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.seeds import generator_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True


def embed(clouds: int, iterations: int, **job: Any) -> dict[str, Any]:
    trial = Trial(**job)
    parts = trial.load()
    order = torch.randperm(len(parts.held_out.labels), generator=generator_for(trial.seed, "embedded"))
    shown, labels = parts.held_out.select(order[:clouds])
    features = analysis.extract_features(start_training(trial, parts).run().encoder, shown)
    places = analysis.tsne(features, trial.seed, iterations).double()
    nearest = torch.cdist(places, places).fill_diagonal_(torch.inf).argmin(1)
    agreement = float((labels[nearest] == labels).double().mean())
    return {"places": places.round(decimals=2).tolist(), "labels": labels.tolist(), "agreement": agreement}


def measure(sweep: Sweep, request: Request) -> show.Numbers:
    clouds, iterations = (30, 250) if request.quick else (1000, 500)
    methods = ("hebb", "grossberg", "oja", "neaw")
    return Study(sweep, request).inspect(embed, methods, clouds=clouds, iterations=iterations)


def tabulate(numbers: show.Numbers) -> str:
    return show.table(
        numbers, {"nearest neighbour of the same class, %": lambda cell: f"{100 * cell['agreement']:.1f}"}
    )


def draw(numbers: show.Numbers) -> "Figure":
    def panel(ax: "Axes", cell: show.Cell) -> None:
        draw_embedding(ax, cell["places"], cell["labels"], len(numbers["class_names"]))

    figure = show.cell_grid(numbers, panel, (2.6, 2.6))
    add_class_legend(figure, numbers["class_names"])
    return figure
