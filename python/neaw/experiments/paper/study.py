"""The schedules, and the comparison in which each method gets its own best settings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from neaw.experiments.paper import baselines, local
from neaw.experiments.paper.trial import BASELINES, BY_GRADIENT, UNTRAINED, Trial, load_splits
from neaw.experiments.registry import Request
from neaw.experiments.sweep import Sweep
from neaw.settings import INITS, Settings

RULES = ("hebb", "grossberg", "oja", "neaw-h", "neaw-ah", "neaw")
PAPER_LR = 0.01
SEARCH_SEED = 100
"""Settings are chosen with this seed, and tested with those from 0."""

AUTOENCODER_COST = 2
"""Its step takes twice as long as a supervised one, so it is shown half the clouds."""

Result = dict[str, Any]


@dataclass(frozen=True)
class Size:
    """How much work a trial gets. Epochs never exceed the paper's, so small training sets get its full schedule."""

    name: str
    most_clouds: float = math.inf
    encoder_clouds: float = math.inf
    """The encoder's epochs show it about this many clouds; likewise for the next three."""
    classifier_clouds: float = math.inf
    baseline_clouds: float = math.inf
    final_baseline_clouds: float = math.inf
    """For a baseline's test run, after its rate has been chosen."""
    least_classifier_epochs: int = 8
    paper_rate_epochs: int = Settings.epochs
    paper_rate_seeds: int | None = None
    """The runs at the paper's literal rate cannot be shortened, so they may get fewer seeds than the rest."""
    baseline_points: int | None = None
    step_sizes: tuple[float, ...] = (0.003, 0.03, 0.3, 1, 10)
    """The multiples of the default movement that are tried."""
    baseline_rates: tuple[float, ...] = (3e-4, 1e-3, 3e-3)
    extensions: int = 2
    """While the best step ends the grid, the grid is extended by a factor of 3, up to this many times."""
    readouts: tuple[str, ...] = ("dropout", "rescaled")
    """Tried beside the plain one."""


SIZES = {
    "short": Size("short", 12_000, 12_000, 64_000, 20_000, 100_000, paper_rate_seeds=1, baseline_points=128),
    "paper": Size("paper"),
}
QUICK = Size(
    "quick",
    most_clouds=160,
    encoder_clouds=1,
    classifier_clouds=1,
    baseline_clouds=320,
    final_baseline_clouds=320,
    least_classifier_epochs=6,
    paper_rate_epochs=10,
    baseline_points=16,
    step_sizes=(0.03, 1),
    baseline_rates=(3e-3,),
    extensions=0,
    readouts=("rescaled",),
)
QUICK_TRIAL: dict[str, Any] = {"points": 32, "widths": (12, 16, 32), "hidden": (32,), "classifier_lr": 0.01}


class Study:
    """The trials of one reproduction on one data set."""

    def __init__(self, sweep: Sweep, request: Request, data: str = "modelnet10", seeds: int = 1) -> None:
        self.sweep = sweep
        self.size = QUICK if request.quick else SIZES[request.schedule or "short"]
        self.seeds = request.seeds or (1 if request.quick else seeds)
        source = request.data or ("shapes" if request.quick else data)
        if isinstance(source, Path):  # Its files may have changed since this process last read them.
            load_splits.cache_clear()
            baselines.frozen_features.cache_clear()
        self._base = Trial(source, device=request.device, **(QUICK_TRIAL if request.quick else {}))
        self.data = Path(source).resolve().stem
        self.parts = self._base.load()
        self.clouds = len(self.parts.train.labels)

    def trial(self, method: str = "neaw", init: str = "linear", share: float = 1.0, **changes: Any) -> Trial:
        """A trial on `share` of the training clouds, with this size's schedule."""
        share = min(share, self.size.most_clouds / self.clouds)
        epochs, most = partial(self._epochs, share), Settings.classifier_epochs
        schedule: dict[str, Any] = {
            "epochs": epochs(self.size.encoder_clouds, 1, Settings.epochs),
            "classifier_epochs": epochs(self.size.classifier_clouds, self.size.least_classifier_epochs, most),
        }
        if method in BASELINES:
            schedule["baseline_points"] = self.size.baseline_points
        if method in BY_GRADIENT:
            schedule["epochs"] = self._descent_epochs(method, share, self.size.baseline_clouds)
            schedule["whole_clouds"] = True
        return replace(self._base, method=method, init=init, share=share, **(schedule | changes))

    def rescheduled(self, tuned: Trial, share: float = 1.0) -> Trial:
        """A trial on `share` of the training clouds, with the settings that were chosen for `tuned`."""
        chosen = {name: getattr(tuned, name) for name in ("movement", "baseline_lr", "readout")}
        return self.trial(tuned.method, tuned.init, share, **chosen)

    def at_paper_rate(self, rule: str, init: str) -> Trial:
        """The encoder as the paper trains it on both ModelNets, with every rule."""
        return self.trial(rule, init, lr=PAPER_LR, epochs=self.size.paper_rate_epochs)

    def lengthened(self, trial: Trial, effort: float = 1.0) -> Trial:
        """A tuned trial's test run. Gradient descent is still improving at the length that a search can afford."""
        if trial.method not in BY_GRADIENT:
            return trial
        shown = effort * self.size.final_baseline_clouds
        return replace(trial, epochs=self._descent_epochs(trial.method, trial.share, shown))

    def map(self, function: Callable[..., Any], trials: Sequence[Trial], **options: Any) -> list[Any]:
        return self.sweep.map(function, [trial.as_job() | options for trial in trials])

    def score(self, trials: Sequence[Trial]) -> list[Result]:
        results = iter(self.map(local.score, [trial for trial in trials if trial.method not in BASELINES]))
        dense = iter(self.map(baselines.score, [trial for trial in trials if trial.method in BASELINES]))
        return [next(dense if trial.method in BASELINES else results) for trial in trials]

    def validate(self, groups: Sequence[Sequence[Trial]]) -> list[list[float]]:
        """Each trial's validation accuracy; 0 if it diverged."""
        held_out = [_for_search(trial) for group in groups for trial in group]
        results = iter(self.score(held_out))
        return [[next(results).get("accuracy", 0.0) for _ in group] for group in groups]

    def test(
        self, trials: Sequence[Trial], function: Callable[..., Any] | None = None, seeds: int | None = None
    ) -> list[list[Any]]:
        """Each trial's test scores, or what `function` makes of it, for each seed."""
        run = self.score if function is None else partial(self.map, function)
        # Seed by seed, so that an interrupted sweep is complete for fewer seeds.
        by_seed = [run([replace(trial, seed=seed) for trial in trials]) for seed in range(seeds or self.seeds)]
        return [list(results) for results in zip(*by_seed, strict=True)]

    def tune(self, trials: Sequence[Trial]) -> list[Trial]:
        """Each trial at its best step size, and then with its best readout, by validation accuracy; `lengthened`."""
        groups = [self._step_sizes(trial) for trial in trials]
        best = self._best(groups)
        for _ in range(self.size.extensions):
            for group, trial in zip(groups, best, strict=True):
                step = "baseline_lr" if trial.method in BY_GRADIENT else "movement"
                if len(group) > 1 and trial == group[-1]:
                    group.append(replace(trial, **{step: 3 * getattr(trial, step)}))
                elif len(group) > 1 and trial == group[0] and trial.method in BY_GRADIENT:
                    # A rule's smallest movement leaves the encoder almost untrained, so nothing lies below it.
                    group.insert(0, replace(trial, baseline_lr=trial.baseline_lr / 3))
            best = self._best(groups)
        return [self.lengthened(trial) for trial in self._best([self._readouts(trial) for trial in best])]

    def tuned(self, methods: Sequence[str]) -> list[Trial]:
        """The untrained control and `methods`, from each init."""
        return self.tune([self.trial(method, init) for init in INITS for method in (UNTRAINED, *methods)])

    def compare(self, trials: Sequence[Trial]) -> dict[str, Any]:
        """The trials' test scores, as `presentation` reads them."""
        cells = [cell(trial) | {"runs": runs} for trial, runs in zip(trials, self.test(trials), strict=True)]
        schedule = self.describe()
        last_trained = {trial.method: trial for trial in trials if trial.method in BASELINES and trial.epochs}
        for method, trial in last_trained.items():
            schedule += f"; {method}: {count(trial.epochs, 'epoch')} on {trial.baseline_points or 'all'} points a cloud"
        return {"schedule": schedule, "cells": cells}

    def inspect(
        self, function: Callable[..., Result], methods: Sequence[str], keep: Sequence[str] = (), **options: Any
    ) -> dict[str, Any]:
        """`function` of each method's best encoder, as `presentation` reads it; with `keep`, only those entries."""
        if self.seeds > 1:
            raise ValueError("this reproduction pictures single encoders, so it takes no --seeds")
        trials = self.tuned(methods)
        cells = [
            cell(trial) | {name: found[name] for name in keep or found}
            for trial, found in zip(trials, self.map(function, trials, **options), strict=True)
        ]
        return {"schedule": self.describe(), "class_names": self.parts.class_names, "cells": cells}

    def describe(self, trial: Trial | None = None) -> str:
        trial = trial or self.trial()
        return (
            f"{self.data}, {self.size.name} schedule: {len(trial.load().train.labels):,} training clouds, "
            f"{trial.epochs} encoder and {trial.classifier_epochs} classifier epochs, "
            f"{count(self.seeds, 'seed')}"
        )

    def _epochs(self, share: float, shown: float, least: int, most: int) -> int:
        return max(least, round(min(most, shown / (share * self.clouds))))

    def _descent_epochs(self, method: str, share: float, shown: float) -> int:
        cost = AUTOENCODER_COST if method == "autoencoder" else 1
        return self._epochs(share, shown / cost, 1, Settings.classifier_epochs)

    def _best(self, groups: Sequence[Sequence[Trial]]) -> list[Trial]:
        scores = iter(self.validate([group for group in groups if len(group) > 1]))
        return [group[first_best(next(scores)) if len(group) > 1 else 0] for group in groups]

    def _step_sizes(self, trial: Trial) -> list[Trial]:
        if trial.settings.epochs == 0:
            return [trial]
        if trial.method in BY_GRADIENT:
            return [replace(trial, baseline_lr=rate) for rate in self.size.baseline_rates]
        return [replace(trial, movement=multiple * Settings.movement) for multiple in self.size.step_sizes]

    def _readouts(self, trial: Trial) -> list[Trial]:
        """Dropout would handicap an encoder with few live neurons, and a common scale one with uneven weights."""
        others = () if trial.method == "backprop" else self.size.readouts
        return [trial, *(replace(trial, readout=readout) for readout in others)]


def _for_search(trial: Trial) -> Trial:
    """Without WTA a trial is dear and neither init collapses, so both share one search, which stays on few points."""
    init = INITS[0] if trial.method in BASELINES else trial.init
    return replace(trial, validation=True, seed=SEARCH_SEED, init=init, whole_clouds=False)


def cell(trial: Trial) -> dict[str, Any]:
    step = f"lr {trial.baseline_lr:g}" if trial.method in BY_GRADIENT else f"movement {trial.movement:.3g}"
    method = trial.method
    if trial.settings.epochs == 0:
        method, step = "dense" if method in BASELINES else UNTRAINED, "-"
    return {"method": method, "init": trial.init, "step": step, "readout": trial.readout}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def first_best(scores: Sequence[float]) -> int:
    return scores.index(max(scores))
