"""Figures 3, 7 and 8 of the RHM paper: feedback with and without each input's masks, PEPITA and Strong-DFC."""

from typing import TYPE_CHECKING, Any

from neaw.experiments.registry import Request, markdown_table
from neaw.experiments.reproductions._rhm import mean, run_cells, sized, train_from
from neaw.experiments.sweep import Sweep
from neaw.plotting import COLORS, CONTROL, new_figure
from neaw.rhm.probe import error_rate
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AFTER_BACKPROP = ("backprop", "fa", "dfa", "mean-mask", "linear-feedback")
FROM_SCRATCH = ("backprop", "pepita", "strong-dfc")
PANELS = [
    (AFTER_BACKPROP, 3, 6, 1),
    (AFTER_BACKPROP, 3, 6, 5),
    (FROM_SCRATCH, 3, 6, 1),
    (AFTER_BACKPROP, 4, 4, 1),
    (AFTER_BACKPROP, 4, 4, 5),
    (FROM_SCRATCH, 3, 4, 5),
]
"""The rules, L, v and c_h."""
COLOR_OF = dict(zip(AFTER_BACKPROP + FROM_SCRATCH[1:], COLORS, strict=False))


def learning_curve(settings: dict[str, Any], device: str) -> dict[str, Any]:
    curve = []

    def record(run: Run) -> None:
        if run.step % 100 == 0 or run.step == 1:
            codewords, objects = run.test[:1000]
            curve.append([run.step, error_rate(run.network(codewords), objects)])

    metrics = train_from(settings, device, observer=record).metrics
    return {"curve": curve} | {name: metrics[name] for name in ("test_error", "train_error", "switch_step")}


def measure(sweep: Sweep, request: Request) -> list[dict[str, Any]]:
    grid = [(AFTER_BACKPROP, 2, 4, 1), (FROM_SCRATCH, 2, 4, 1)] if request.quick else PANELS
    multiple, steps = (3, 100) if request.quick else (8, 2000)
    cells: list[Settings] = []
    for rules, levels, vocab, width in grid:
        options = {"steps": steps, "per_class": 128 // vocab, "pretrain": 0.8 if rules is AFTER_BACKPROP else 0.0}
        cells += [sized(multiple, rule, levels, vocab, width=width, **options) for rule in rules]
    runs = iter(run_cells(sweep, request, cells, learning_curve, seeds=2))
    untrained = [sized(multiple, "untrained", levels, vocab, width=width) for _, levels, vocab, width in grid]
    return [
        {"levels": levels, "vocab": vocab, "width": width, "multiple": multiple}
        | {"pretrained": rules is AFTER_BACKPROP, "untrained": control, "rules": {rule: next(runs) for rule in rules}}
        for (rules, levels, vocab, width), control in zip(
            grid, run_cells(sweep, request, untrained, seeds=2), strict=True
        )
    ]


def _title(panel: dict[str, Any]) -> str:
    start = "after backprop" if panel["pretrained"] else "from scratch"
    return "L={levels}, v={vocab}, c_h={width}, ".format(**panel) + start


def tabulate(panels: list[dict[str, Any]]) -> str:
    rows = [
        [_title(panel)]
        + [f"{mean(panel['rules'][rule], 'test_error'):.3f}" if rule in panel["rules"] else "" for rule in COLOR_OF]
        + [f"{mean(panel['untrained'], 'test_error'):.3f}"]
        for panel in panels
    ]
    return markdown_table([f"test error at P = {panels[0]['multiple']} D*", *COLOR_OF, "untrained"], rows)


def draw(panels: list[dict[str, Any]]) -> "Figure":
    columns = min(len(panels), 3)
    figure, axes = new_figure(len(panels) // columns, columns, sharey=True)
    lines = {}
    for ax, panel in zip(axes.flat, panels, strict=True):
        for rule, runs in panel["rules"].items():
            for run in runs:
                steps, errors = zip(*run["curve"], strict=True)
                (lines[rule],) = ax.plot(
                    [step - (run["switch_step"] or 0) for step in steps],
                    errors,
                    color=COLOR_OF[rule],
                    linewidth=1.2,
                    zorder=2 + (rule == "backprop"),
                )
        lines["untrained, with a probe"] = ax.axhline(
            mean(panel["untrained"], "test_error"), color=CONTROL, linestyle="--"
        )
        if panel["pretrained"]:
            ax.axvline(0, color=CONTROL, linewidth=0.8)
            ax.set_xlim(left=max(ax.get_xlim()[0], -1000))
        ax.set(title=_title(panel), xlabel="steps since the feedback was fixed" if panel["pretrained"] else "steps")
    for ax in axes[:, 0]:
        ax.set_ylabel("test error (one line a seed)")
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4, frameon=False)
    return figure
