"""Figure 5 of the RHM paper: the network's depth against the hierarchy's, and the sensitivity to synonyms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.reproductions._rhm import run_cells, sized, train_from
from neaw.experiments.sweep import Sweep
from neaw.plotting import COLORS, CONTROL, new_figure
from neaw.rhm.patches import cheapest
from neaw.rhm.probe import error_rate, fit_probe
from neaw.rhm.run import Run
from neaw.rhm.sensitivity import synonym_sensitivity
from neaw.rhm.trainer import CRITERION

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def errors_by_depth(settings: dict[str, Any], device: str) -> list[float]:
    """Layers learn one after another, so the first k of a network are the network of depth k."""
    network, train, test, metrics = train_from(settings, device)
    codewords, objects = train[: settings["probe_size"]]
    errors = []
    for seen, unseen in zip(network.activations(codewords), network.activations(test.codewords), strict=True):
        probe = fit_probe(seen, objects, settings["classes"])
        errors.append(error_rate(probe(cheapest(*unseen)), test.objects) / metrics["chance_error"])
    return errors


def sensitivity_over_training(settings: dict[str, Any], device: str) -> dict[str, Any]:
    history: dict[str, Any] = {"steps": [], "sensitivity": []}

    def record(run: Run) -> None:
        if run.step == 1 or run.step % (settings["steps"][0] // 25) == 0:
            history["steps"].append(run.step)
            history["sensitivity"].append(
                synonym_sensitivity(run.network, run.test.hierarchy, run.test.codewords[:500]).tolist()
            )

    return history | {"relative_error": train_from(settings, device, observer=record).metrics["relative_error"]}


def measure(sweep: Sweep, request: Request) -> dict[str, Any]:
    multiple, depths, vocab, traced = (3, (2,), 4, (2, 4)) if request.quick else (8, (3, 4, 5), 4, (3, 6))
    options = {"steps": 100} if request.quick else {}
    errors = {}
    for rule, extra in (("clapp", options), ("untrained", {})):
        cells = [sized(multiple, rule, levels, vocab, **extra) for levels in depths]
        errors[rule] = run_cells(sweep, request, cells, errors_by_depth, seeds=2)
    joint = sized(multiple, "clapp", *traced, training="joint", **options)
    (histories,) = run_cells(sweep, request, [joint], sensitivity_over_training)
    return {"multiple": multiple, "vocab": vocab, "errors": errors, "traced": traced, "histories": histories}


def _sensitivity(numbers: dict[str, Any]) -> np.ndarray:
    """`[moments, layers, levels]`"""
    return np.mean([history["sensitivity"] for history in numbers["histories"]], 0)


def tabulate(numbers: dict[str, Any]) -> str:
    deepest = len(numbers["errors"]["clapp"][-1][0])
    rows = [
        [f"L={len(runs[0])}, {rule}", *(f"{error:.3f}" for error in np.mean(runs, 0)), *[""] * (deepest - len(runs[0]))]
        for rule, cells in numbers["errors"].items()
        for runs in cells
    ]
    by_depth = markdown_table(["test error / chance", *(f"depth {depth + 1}" for depth in range(deepest))], rows)
    first, *_, last = _sensitivity(numbers)
    rows = [
        [f"layer {layer + 1}", *(f"{before:.2f} to {after:.2f}" for before, after in zip(*pair, strict=True))]
        for layer, pair in enumerate(zip(first, last, strict=True))
    ]
    header = ["sensitivity, untrained to trained", *(f"level {level + 1}" for level in range(len(last)))]
    return f"{by_depth}\n\n{markdown_table(header, rows)}"


def draw(numbers: dict[str, Any]) -> "Figure":
    figure, axes = new_figure(1, 3, panel=(4.2, 3.6))
    by_depth, by_layer, over_time = axes[0]
    for rule, style in (("clapp", "o-"), ("untrained", ":")):
        for color, runs in zip(COLORS, numbers["errors"][rule], strict=False):
            levels = len(runs[0])
            by_depth.plot(
                range(1, levels + 1),
                np.mean(runs, 0),
                style,
                color=color,
                label=f"L={levels}" if rule == "clapp" else None,
            )
    by_depth.axhline(CRITERION, color=CONTROL, linestyle="--")
    by_depth.set(title="CLAPP, v={vocab}, P={multiple} D*".format(**numbers), xticks=range(1, levels + 1))
    by_depth.set(xlabel="layers (dotted: untrained)", ylabel="test error / chance")

    sensitivity, steps = _sensitivity(numbers), numbers["histories"][0]["steps"]
    layers = range(1, sensitivity.shape[1] + 1)
    for level, color in zip(layers, COLORS, strict=False):
        by_layer.plot(layers, sensitivity[-1, :, level - 1], "o-", color=color, label=f"level {level}")
        by_layer.plot(layers, sensitivity[0, :, level - 1], ":", color=color)
        over_time.plot(steps, sensitivity[:, level - 1, 0], color=color, label=f"layer {level}")
    by_layer.set(title="CLAPP, L={}, v={}".format(*numbers["traced"]), xticks=layers, ylim=(0, None))
    by_layer.set(xlabel="layer (dotted: untrained)", ylabel="sensitivity to a level's synonyms")
    over_time.set(title="all layers learning at once", xlabel="steps", ylabel="sensitivity to level 1", ylim=(0, None))
    by_depth.set_ylim(top=1.15)
    by_depth.legend(frameon=False, ncols=3, loc="upper center")
    by_layer.legend(frameon=False)
    over_time.legend(frameon=False)
    return figure
