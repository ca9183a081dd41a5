"""The choices that the NeAW paper leaves open, each tried on validation data; the test set is run once, on the best."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from neaw.experiments.paper.presentation import percent
from neaw.experiments.paper.study import Study, first_best
from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.sweep import Sweep
from neaw.plotting import COLORS, CONTROL, new_figure
from neaw.settings import INITS, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TAKES_DATA = TAKES_SCHEDULE = True

CHOICES: dict[str, tuple[Any, ...]] = {
    "init": INITS,
    "movement": (Settings.movement, 0.05, 0.15, 1.0),
    "scaling": ("ball", "box"),
    "activity": ("wins", "batch wins", "firing"),
    "readout": ("plain", "dropout", "rescaled"),
    "classifier_lr": (1e-3, 3e-4, 3e-3),
    "classifier_schedule": ("cosine", "constant"),
}
"""Settled in this order, each with the earlier ones at their best."""

FINAL_EPOCHS, FINAL_CLASSIFIER_EPOCHS = 4, 20
"""The short schedule's one test run takes every training cloud, and at least these epochs."""


def measure(sweep: Sweep, request: Request) -> dict[str, Any]:
    study = Study(sweep, request, data="mnist")
    best, tried = study.trial(), []
    for name, values in CHOICES.items():
        candidates = [replace(best, **{name: value}) for value in values]
        (scores,) = study.validate([candidates])
        best = candidates[first_best(scores)]
        tried += [
            {"choice": name, "value": value, "accuracy": score, "chosen": value == getattr(best, name)}
            for value, score in zip(values, scores, strict=True)
        ]
    search = study.describe(replace(best, validation=True)).rpartition(",")[0]
    if study.size.name == "short":
        best = replace(best, share=1.0, epochs=max(FINAL_EPOCHS, best.epochs))
        best = replace(best, classifier_epochs=max(FINAL_CLASSIFIER_EPOCHS, best.classifier_epochs))
    tested, *controls = study.test([best, *(replace(best, method="untrained", init=init) for init in INITS)])
    return {"search": search, "schedule": study.describe(best), "tried": tried, "test": tested, "untrained": controls}


def tabulate(numbers: dict[str, Any]) -> str:
    rows = [[*_names(each), f"{100 * each['accuracy']:.1f}", "yes" * each["chosen"]] for each in numbers["tried"]]
    controls = [[f"untrained, {init}", percent(runs)] for init, runs in zip(INITS, numbers["untrained"], strict=True)]
    return "\n\n".join(
        [
            f"Search on {numbers['search']}, scored on a fifth of the training set.",
            markdown_table(["choice", "value", "validation accuracy, %", "chosen"], rows),
            f"Test on {numbers['schedule']}.",
            markdown_table(["encoder", "test accuracy, %"], [["NeAW, as chosen", percent(numbers["test"])], *controls]),
        ]
    )


def draw(numbers: dict[str, Any]) -> "Figure":
    tried = numbers["tried"]
    figure, axes = new_figure(panel=(7, 1 + 0.22 * len(tried)))
    ax = axes[0, 0]
    colors = [COLORS[0] if each["chosen"] else CONTROL for each in tried]
    ax.scatter([100 * each["accuracy"] for each in tried], range(len(tried)), c=colors)
    ax.set_yticks(range(len(tried)), [": ".join(_names(each)) for each in tried])
    ax.invert_yaxis()
    ax.set(xlabel="validation accuracy, % (blue: chosen)")
    figure.suptitle(numbers["search"], fontsize="small", parse_math=False)
    return figure


def _names(each: dict[str, Any]) -> tuple[str, str]:
    return each["choice"], each["value"] if isinstance(each["value"], str) else f"{each['value']:.3g}"
