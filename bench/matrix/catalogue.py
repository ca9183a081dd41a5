"""Which cells the matrix has: a fixed choice along every axis, or shapes drawn from a seed."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from bench.matrix import convolutions, losses, moments, programs, wta
from bench.matrix.cell import Cell, Job
from bench.matrix.convolutions import Images
from bench.matrix.inputs import Case

GROUPS = ("forward", "update", "backward", "loss", "layer", "program")
SEED, DRAWN = 2, 16
PAPER = (64, 128, 1024)
BASELINE_WORK = 2**26  # pairs, weighted by D: about a quarter of a second of the eager reference
hot = partial(Case, one_hot=True)


def _cell(title: str, group: str, job: Callable[..., Job], case: Case, *args: Any) -> Cell:
    work = case.pairs * (1 if case.one_hot else 1 + case.inputs / 128) * (job not in (wta.delta, wta.backward))
    size = case.clouds if case.clouds * BASELINE_WORK >= work else case.points
    share = 1.0 if work <= 2 * BASELINE_WORK else max(1, int(size * BASELINE_WORK / work)) / size
    return Cell(f"{title} {case}", group, lambda part: job(case.sliced(part), *args), share)


def _prefix(case: Case) -> str:
    return "stack" if len(case.widths) > 1 else "wta"


def forward(case: Case) -> Cell:
    return _cell("stack_encode" if len(case.widths) > 1 else "wta", "forward", wta.forward, case)


def step(case: Case, rule: str = "neaw") -> Cell:
    return _cell(f"{_prefix(case)}_step {rule}", "update", wta.step, case, rule)


def delta(case: Case, rule: str = "neaw", check_finite: bool = True) -> Cell:
    if len(case.widths) > 1:
        return _cell(f"stack_delta {rule}", "update", wta.stack_delta, case, rule)
    return _cell(f"wta_delta {rule}{' unchecked' * (not check_finite)}", "update", wta.delta, case, rule, check_finite)


def backward(case: Case, value_only: bool = False) -> Cell:
    title = "stack_encode" if len(case.widths) > 1 else "wta.value" if value_only else "wta"
    return _cell(f"{title} backward", "backward", wta.backward, case, value_only)


def apply(case: Case, check_finite: bool = True) -> Cell:
    name = f"apply_delta{' unchecked' * (not check_finite)} D={case.inputs} K={'-'.join(map(str, case.widths))}"
    return Cell(name, "update", lambda _: wta.apply(case, check_finite))


def loss(name: str, positions: int, samples: int, channels: int, form: str = "groups") -> Cell:
    title = f"{name}_loss T={positions} B={samples} C={channels}{f' {form}' * (form != 'groups')}"
    return Cell(title, "loss", lambda _: losses.loss(name, positions, samples, channels, form))


def _ops() -> list[Cell]:
    return [
        forward(Case(1, 32, 2, 2)),
        forward(Case(4, 1024, 3, 64)),
        forward(Case(256, 1024, 3, 64)),
        forward(Case(1, 10**7, 3, 1024)),
        forward(Case(1, 100_003, 2, 16384)),
        forward(Case(1, 10**6, 3, 2)),
        forward(Case(1, 16384, 16, 256)),
        forward(Case(1, 16384, 64, 256)),
        forward(Case(1, 8192, 128, 1024)),
        forward(Case(1, 30_011, 5, 77)),
        forward(Case(3, 1367, 501, 301)),
        forward(Case(1, 32, 1024, 4096)),
        forward(Case(1, 16384, 1024, 2)),
        forward(Case(256, 32, 64, 256)),
        forward(Case(1, 256, 128, 16384)),
        forward(Case(1, 4096, 64, 256, dtype=torch.float64)),
        forward(Case(4, 4096, 3, 256, dtype=torch.float16)),
        forward(Case(1, 16384, 64, 256, dtype=torch.bfloat16)),
        forward(Case(16, 1000, 3, 250, data="ragged")),
        forward(Case(1, 16384, 64, 256, data="strided")),
        forward(Case(1, 16384, 16, 256, data="offset")),
        forward(Case(4, 4096, 3, 256, data="sorted")),
        forward(Case(4, 4096, 3, 256, data="equal")),
        forward(Case(16, 2048, 3, 2048, data="chamfer")),
        forward(hot(1, 32, 8, 8)),
        forward(hot(4, 1024, 128, 1024)),
        forward(hot(4, 1024, 128, 1024, data="spread")),
        forward(hot(1, 256, 128, 1024, data="spread")),
        forward(hot(4, 1024, 128, 1024, data="sorted")),
        forward(hot(4, 1024, 128, 1024, data="equal")),
        forward(hot(1, 32, 1024, 4096)),
        forward(hot(256, 32, 64, 1024)),
        forward(hot(1, 10**6, 2, 2)),
        forward(Case(1, 32, 3, PAPER)),
        forward(Case(256, 1024, 3, PAPER)),
        Cell("local_moments B=16 N=1024", "forward", lambda _: moments.moments(16, 1024)),
        step(Case(1, 32, 2, 2)),
        step(Case(4, 4096, 3, 256, data="collapsed")),
        step(Case(1, 16384, 64, 256), "hebb"),
        step(Case(7, 1001, 19, 133, data="ragged"), "oja"),
        step(Case(4, 4096, 3, 256, dtype=torch.float64), "grossberg"),
        step(Case(1, 16384, 64, 256, data="collapsed"), "kmeans"),
        step(Case(1, 32, 1024, 4096), "kmeans"),
        step(hot(1, 10**7, 128, 1024)),
        step(hot(4, 1024, 128, 1024, data="collapsed")),
        step(hot(4, 1024, 128, 1024, data="spread"), "oja"),
        step(hot(1, 256, 1024, 16384)),
        step(Case(4, 1024, 3, PAPER)),
        step(Case(32, 777, 6, (50, 301), data="ragged"), "grossberg"),
        _cell("stack_steps neaw", "update", wta.steps, Case(32, 1024, 3, PAPER)),
        delta(Case(4, 1024, 3, PAPER)),
        delta(Case(4, 1024, 3, 64)),
        delta(Case(1, 10**6, 3, 256)),
        delta(Case(1, 10**6, 3, 256), check_finite=False),
        delta(Case(1, 16384, 64, 256), "oja"),
        delta(hot(4, 1024, 128, 1024), "hebb"),
        apply(Case(4, 1, 3, PAPER)),
        apply(Case(4, 1, 3, PAPER), check_finite=False),
        apply(Case(4, 1, 1024, 4096)),
        apply(Case(4, 1, 1024, 4096), check_finite=False),
        backward(Case(1, 32, 2, 2)),
        backward(Case(16, 1000, 3, 250, data="ragged")),
        backward(Case(1, 10**6, 3, 256)),
        backward(Case(1, 16384, 64, 256), value_only=True),
        backward(Case(1, 32, 1024, 4096)),
        backward(Case(16, 2048, 3, 2048, data="chamfer")),
        backward(hot(4, 1024, 128, 1024), value_only=True),
        backward(hot(4, 1024, 1024, 4096)),
        backward(Case(4, 1024, 3, PAPER)),
    ]


def _losses() -> list[Cell]:
    return [
        loss("clapp", 1, 32, 16),
        loss("clapp", 4, 256, 320),
        loss("clapp", 4, 1000, 180, "pairs"),
        loss("simclr", 1, 32, 16),
        loss("simclr", 1, 2048, 128),
        loss("simclr", 4, 1024, 320, "rows"),
        loss("lpl", 1, 32, 16),
        loss("lpl", 2, 1000, 333),
    ]


def _convolution(job: Callable[[Images], Job], images: Images) -> Cell:
    return Cell(f"WTAConv{len(images.size)}d.{job.__name__} {images}", "layer", lambda _: job(images))


def _layers() -> list[Cell]:
    return [
        _convolution(convolutions.forward, Images(32, 3, (32, 32), 100, 5)),
        _convolution(convolutions.learn, Images(8, 48, (14, 14), 160, 3)),
        _convolution(convolutions.learn, Images(16, 2, (1000,), 70, 15)),
        _convolution(convolutions.backward, Images(32, 3, (32, 32), 100, 5)),
        _cell("WTALayer.forward", "layer", wta.forward, Case(4, 1024, 3, 64), True),
        _cell("WTALayer.learn neaw", "layer", wta.learn, Case(8, 512, 32, 128)),
        _cell("WTALayer.learn own gate", "layer", wta.learn, Case(4, 1024, 3, 64), "neaw", True),
        _cell("PointEncoder.forward", "layer", wta.forward, Case(4, 1024, 3, PAPER), True),
        _cell("PointEncoder.learn neaw", "layer", wta.learn, Case(4, 1024, 3, PAPER)),
    ]


def _programs() -> list[Cell]:
    def program(name: str, job: Callable[..., Job], *args: Any) -> Cell:
        return Cell(name, "program", lambda _: job(*args))

    train, test = (f"M={clouds} N=1024" for clouds in (programs.CLOUDS, programs.TEST_CLOUDS))
    training = "train --data {in}/data.npz --out {out} " + " ".join(programs.SHORT)
    embedding = "embed {in}/run {in}/files {}{out}/features.npz"
    return [
        program(f"NeAWClassifier.fit {train}", programs.fit),
        program(f"NeAWClassifier.transform {test}", programs.use, "transform"),
        program(f"NeAWClassifier.predict_proba {test}", programs.use, "predict_proba"),
        program(f"NeAWClassifier.fit best {train}", programs.fit, "best"),
        program(f"NeAWClassifier.predict_proba best {test}", programs.use, "predict_proba", "best"),
        program(f"neaw train {train}", programs.command, training, "train {in}/data.npz {out}"),
        program(f"neaw predict {test}", programs.command, *2 * ["predict {in}/run {in}/files"]),
        program(f"neaw embed {test}", programs.command, *(embedding.replace("{}", flag) for flag in ("--out ", ""))),
        program(f"neaw report {train}", programs.command, "report {in}/run --out {out}/report.html"),
        program("neaw rhm train --rule wta", programs.command, "rhm train --rule wta --out {out}"),
        program("neaw reproduce weights --quick", programs.command, "reproduce weights --quick --out {out}"),
        program("neaw doctor", programs.command, "doctor"),
    ]


def _series() -> list[Cell]:
    kinds = [
        (forward, Case(1, 0, 3, 256)),
        (forward, Case(1, 0, 16, 64)),
        (step, hot(1, 0, 128, 1024)),
        (step, Case(1, 0, 3, PAPER)),
        (backward, Case(1, 0, 3, 64)),
    ]
    cells = []
    for kind, case in kinds:
        name = kind(case).name.replace(" B=1 N=0", "")
        for points in (10**power for power in range(3, 8)):
            cell = kind(replace(case, points=points))
            cells.append(replace(cell, name=f"growth of {cell.name}", series=(name, points)))
    return cells


def fixed() -> list[Cell]:
    return [*_ops(), *_losses(), *_layers(), *_programs(), *_series()]


def drawn(seed: int, count: int) -> list[Cell]:
    """Cells of log-uniform sizes, over the whole range of each axis, but small enough to need no slice."""
    rng, cells = random.Random(seed), []

    def size(least: int, most: int) -> int:
        return round(math.exp(rng.uniform(math.log(least), math.log(most))))

    while len(cells) < count:
        kind, one_hot = rng.choice([forward, forward, step, step, delta, backward, loss]), rng.random() < 0.4
        neurons = (size(2, 256), size(2, 2048)) if rng.random() < 0.2 else size(2, 16384)
        odd = ["ragged", "sorted", "collapsed", "spread" if one_hot else "strided"]
        dtype = rng.choice(5 * [torch.float32] + [torch.float64] + [torch.bfloat16] * (kind is forward and not one_hot))
        case = Case(size(1, 256), size(32, 10**6), size(2, 1024), neurons, one_hot, rng.choice(4 * ["random"] + odd))
        case, entries = replace(case, dtype=dtype), 1 if one_hot else case.inputs
        while case.pairs * (1 + entries / 128) > 2**24 or case.clouds * case.points * entries > 2**22:
            if case.clouds == 1 and case.points < 64:
                break
            by_cloud = case.points < 64 or (case.clouds > 1 and rng.random() < 0.5)
            case = replace(case, **{"clouds": case.clouds // 2} if by_cloud else {"points": case.points // 2})
        if kind is loss:
            cells.append(loss(rng.choice(["clapp", "simclr", "lpl"]), size(1, 4), 8 * size(2, 100), size(8, 400)))
        elif kind in (step, delta):
            cells.append(kind(case, rng.choice(["neaw", "neaw", "neaw", "hebb", "oja", "grossberg", "kmeans"])))
        else:
            cells.append(kind(case))
    return [replace(cell, name=f"{cell.name} (drawn)") for cell in cells]


def by_name(seed: int, draw: int) -> dict[str, Cell]:
    return {cell.name: cell for cell in fixed() + drawn(seed, draw)}
