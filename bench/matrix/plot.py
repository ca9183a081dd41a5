"""A run in three panels, one for each target."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from bench.matrix.catalogue import GROUPS
from bench.matrix.report import PEER_TARGET, SGEMM_TARGET, Row, Series, rows_of, series_of
from neaw.plotting import COLORS, CONTROL, new_figure, save_figure

TIMES = StrMethodFormatter("{x:g}x")
LABELS = {"eager": "eager PyTorch", "compiled": "torch.compile", "peer": "fastest peer"}


def _speed_ups(ax: Axes, rows: list[Row]) -> None:
    jitter = np.random.default_rng(0)
    for place, (contender, label) in enumerate(LABELS.items()):
        timed = [row for row in rows if row.against(contender)]
        levels = [GROUPS.index(row.result["group"]) + 0.26 * (place - 1) + jitter.uniform(-0.08, 0.08) for row in timed]
        ax.scatter([row.against(contender) for row in timed], levels, 12, COLORS[place], alpha=0.75, lw=0, label=label)
    ax.axvline(1, color=CONTROL, lw=1)
    ax.set(xscale="log", xlabel="speed-up over the baseline", title="Every cell", ylim=(len(GROUPS) + 0.1, -0.5))
    ax.set_yticks(range(len(GROUPS)), GROUPS)
    ax.xaxis.set_major_formatter(TIMES)
    ax.legend(loc="lower center", ncols=3, fontsize=8, handletextpad=0, columnspacing=0.6, framealpha=1)


def _dense(ax: Axes, rows: list[Row]) -> None:
    for multiplies, marker, label in ((True, "o", "D > 4"), (False, "^", "D ≤ 4: no product")):
        timed = [row for row in rows if row.against("peer") and bool(row.of_sgemm) == multiplies]
        places = [row.against("peer") for row in timed], [row.of_sgemm for row in timed]
        ax.scatter(*places, 18, COLORS[2], marker=marker, alpha=0.8, lw=0, label=label)
    ax.legend(loc="upper left", fontsize=8, handletextpad=0)
    ax.set(xscale="log", xlabel="speed-up over the fastest peer", ylabel="our share of the sgemm rate")
    least, most = min(ax.get_xlim()[0], 0.5), max(ax.get_xlim()[1], 10)
    ax.fill_between([least, PEER_TARGET], -0.03, SGEMM_TARGET, color=CONTROL, alpha=0.2, lw=0)
    ax.annotate("misses the\ntarget", (least, SGEMM_TARGET), (4, -4), textcoords="offset points", va="top", fontsize=8)
    ax.set(title="Dense layers", xlim=(least, most), ylim=(-0.03, max(1, ax.get_ylim()[1])))
    ax.xaxis.set_major_formatter(TIMES)
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _growth(ax: Axes, series: Series) -> None:
    for name, rows in series.items():
        ax.plot(list(rows), [1e9 * row.seconds / points for points, row in rows.items()], "o-", ms=3, label=name)
    ax.set(xscale="log", yscale="log", xlabel="points in the cloud", ylabel="ns a point", title="Time against size")
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    if series:
        ax.set_ylim(top=4 * ax.get_ylim()[1])  # room for the legend
        ax.legend(loc="upper right", fontsize=7)


def draw(run: dict[str, Any], path: Path) -> None:
    figure, axes = new_figure(1, 3, panel=(4.2, 3.9))
    _speed_ups(axes[0, 0], rows_of(run))
    _dense(axes[0, 1], rows_of(run))
    _growth(axes[0, 2], series_of(run))
    figure.suptitle(run["machine"], fontsize=9, color="#555555")
    save_figure(figure, path)
