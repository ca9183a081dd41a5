"""The control: random layers, standardised like trained ones, under a trained probe."""

from typing import Any

from neaw.rhm.run import Run
from neaw.rhm.settings import Settings


def defaults(settings: Settings) -> dict[str, Any]:
    return {"width": 5}


def fit(run: Run) -> None:
    run.add_relu_layers()
    for _ in run.layer_by_layer():
        pass
