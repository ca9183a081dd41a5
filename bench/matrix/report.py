"""A run's cells against the targets, as tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bench.harness import table

PEER_TARGET, SGEMM_TARGET, GROWTH_TARGET, MEMORY_TARGET = 2, 0.7, 12, 100e6


def _digits(number: float) -> str:
    return f"{number:.0f}" if number >= 9.95 else f"{number:.1f}"


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{_digits(ratio)}x" if ratio >= 1 else f"{int(ratio * 100) / 100:.2f}x"


@dataclass(frozen=True)
class Row:
    name: str
    result: dict[str, Any]
    peak: dict[str, Any]

    @property
    def seconds(self) -> float:
        return self.result["seconds"]["ours"]

    def against(self, contender: str) -> float | None:
        theirs = self.result["seconds"].get(contender)
        return theirs and theirs / self.seconds

    @property
    def growth(self) -> float:
        return self.seconds / self.result["seconds"]["tenth"]

    @property
    def of_sgemm(self) -> float:
        return self.result.get("flops", 0) / self.peak["flops"] / self.seconds

    @property
    def floor(self) -> float:
        return max(self.of_sgemm * self.seconds, self.result.get("traffic", 0) / self.peak["bandwidth"])

    @property
    def meets_dense_target(self) -> bool:
        return self.against("peer") >= PEER_TARGET or self.of_sgemm >= SGEMM_TARGET

    def fields(self) -> list[str]:
        sliced, memory = self.result.get("sliced"), self.result["memory"]
        return [
            self.name + " †" * bool(sliced),
            _ms(self.seconds),
            _times(self.against("eager")),
            _times(self.against("compiled")),
            f"{_times(self.against('peer'))} {self.result.get('peer', '')}".strip(),
            f"{self.floor * 1e3:.2g}" if 1e-7 <= self.floor < 0.01 else _ms(self.floor) if self.floor >= 0.01 else "",
            f"{self.of_sgemm:.0%}" if self.of_sgemm else "",
            f"{memory['ours'] / 1e6:.1f}",
            f"{memory['eager'] / 1e6:.1f}" if "eager" in memory and not sliced else "",
        ]

    def __str__(self) -> str:
        name, *figures = self.fields()
        return f"{name:76}" + "".join(f"{figure:>{18 if place == 3 else 8}}" for place, figure in enumerate(figures))


Series = dict[str, dict[int, Row]]
"""For each job whose growth is timed, its row at each number of points."""

HEADER = ["cell", "ms", "eager", "compiled", "fastest peer", "floor, ms", "of sgemm", "peak MB", "eager's MB"]


def rows_of(run: dict[str, Any]) -> list[Row]:
    """The cells that have baselines, the worst first; then the others."""
    rows = [Row(name, result, run["peak"]) for name, result in run["cells"].items() if not result["series"]]
    return sorted(rows, key=lambda row: row.against("eager") or float("inf"))


def series_of(run: dict[str, Any]) -> Series:
    series: Series = {}
    for name, result in run["cells"].items():
        if result["series"]:
            job, points = result["series"]
            series.setdefault(job, {})[points] = Row(name, result, run["peak"])
    return {job: dict(sorted(rows.items())) for job, rows in series.items()}


def _targets(rows: Sequence[Row], series: Series) -> list[list[str]]:
    def target(title: str, cases: Sequence[Any], met: Callable[[Any], bool], show: Callable[[Any], str]) -> list[str]:
        misses = [show(case) for case in cases if not met(case)]
        return [title, f"{len(cases) - len(misses)} of {len(cases)}", "<br>".join(misses)]

    extras = [
        (row.name, row.result["memory"]["ours"] - row.result["outputs"]) for row in rows if row.result.get("outputs")
    ]
    return [
        target(
            "no slower than eager",
            [row for row in rows if row.against("eager")],
            lambda row: row.against("eager") >= 1,
            lambda row: f"{row.name}: {_times(row.against('eager'))}",
        ),
        target(
            f"dense: {PEER_TARGET}x the fastest peer, or {SGEMM_TARGET:.0%} of sgemm",
            [row for row in rows if row.against("peer")],
            lambda row: row.meets_dense_target,
            lambda row: f"{row.name}: {_times(row.against('peer'))} {row.result['peer']}",
        ),
        target(
            f"10x the points in {GROWTH_TARGET}x the time",
            [row for sizes in series.values() for row in sizes.values()],
            lambda row: row.growth <= GROWTH_TARGET,
            lambda row: f"{row.name}: {row.growth:.1f}x",
        ),
        target(
            f"one layer: under {MEMORY_TARGET / 1e6:.0f} MB beyond inputs and outputs",
            extras,
            lambda extra: extra[1] < MEMORY_TARGET,
            lambda extra: f"{extra[0]}: {extra[1] / 1e6:.0f} MB",
        ),
    ]


def _growth(series: Series) -> str:
    sizes = sorted({points for rows in series.values() for points in rows})
    lines = [
        [job, *(f"{_ms(rows[n].seconds)} ({rows[n].growth:.1f}x)" if n in rows else "" for n in sizes)]
        for job, rows in series.items()
    ]
    return table(["ms, and the growth from a tenth of the points", *(f"N={points:,}" for points in sizes)], lines)


def page(run: dict[str, Any]) -> str:
    rows, series, peak = rows_of(run), series_of(run), run["peak"]
    libraries = ", ".join(f"{rate / 1e9:.0f} in {name}" for name, rate in peak["libraries"].items())
    sections = [
        "# The benchmark matrix",
        f"`python -m bench.matrix` on {run['machine']}. [speed.md](../../docs/speed.md) has the method.",
        f"sgemm, in GFLOP/s: {libraries}. A large copy reads and writes {peak['bandwidth'] / 1e9:.0f} GB/s.",
        "![Speed-ups, dense layers against their target, and growth](matrix.png)",
        "## Targets",
        table(["target", "cells that meet it", "misses"], _targets(rows, series)),
        "## Cells",
        "A ratio is the baseline's time over ours. †: PyTorch ran on a slice of the points, and was scaled.",
        table(HEADER, [row.fields() for row in rows]),
        "## Growth",
        _growth(series),
    ]
    return "\n\n".join(sections) + "\n"
