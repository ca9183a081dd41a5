"""What the reproductions on the Random Hierarchy Model share."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from neaw.distributed import resolve_device
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.rhm.settings import Settings
from neaw.rhm.trainer import Result, train

FIRST_SEED = 100
"""The rules' defaults were chosen on seeds below this."""


def sized(multiple: int, rule: str, levels: int, vocab: int, **options: Any) -> Settings:
    """Settings with P = `multiple` times D*."""
    settings = Settings(rule, levels, vocab, **options)
    return replace(settings, train_size=multiple * settings.shape.critical_size)


def train_from(settings: dict[str, Any], device: str, **options: Any) -> Result:
    return train(Settings(**settings), resolve_device(device), **options)


def final_errors(settings: dict[str, Any], device: str) -> dict[str, Any]:
    metrics = train_from(settings, device).metrics
    return {name: metrics[name] for name in ("test_error", "train_error", "relative_error", "switch_step")}


def run_cells(
    sweep: Sweep,
    request: Request,
    cells: Sequence[Settings],
    job: Callable[..., Any] = final_errors,
    seeds: int = 1,
) -> list[list[Any]]:
    """Each cell's result for each seed. Runs are keyed by their resolved settings, so figures share them."""
    seeds = request.seeds or (1 if request.quick else seeds)
    resolved = [replace(cell, seed=FIRST_SEED + seed).resolved() for cell in cells for seed in range(seeds)]
    jobs = [{name: value for name, value in asdict(each).items() if value is not None} for each in resolved]
    results = sweep.map(job, [{"settings": settings, "device": request.device} for settings in jobs])
    return [results[start : start + seeds] for start in range(0, len(results), seeds)]


def mean(runs: Sequence[dict[str, Any]], name: str = "relative_error") -> float:
    return fmean(run[name] for run in runs)
