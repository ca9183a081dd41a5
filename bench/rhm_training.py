"""Whole runs on the Random Hierarchy Model: `wta` against CLAPP, and one rank against two."""

import json
import os
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median
from unittest import mock

import torch.distributed as dist
from harness import report, table

from neaw import distributed
from neaw.rhm import Settings, train

CASES = [
    ("clapp", 8, 32),
    ("simclr", 8, 32),
    ("simclr", 16, 128),
    ("backprop", 8, 32),
    ("backprop", 8, 128),
    ("backprop", 8, 512),
]
"""The rule, v, and the samples of each object."""
STEPS = 10


def step_cost(rule: str, vocab: int, per_class: int) -> tuple[float, float]:
    """The seconds of a step (of layer 3, for a local rule), and the bytes that go into its all-reduces."""
    steps = (STEPS,) if rule == "backprop" else (0, 0, STEPS)
    settings = Settings(rule, 3, vocab, train_size=4096, test_size=1, probe_size=2, per_class=(per_class,), steps=steps)
    times, sizes, all_reduce = [], [], dist.all_reduce

    def counted(tensor, **options):
        sizes.append(tensor.nbytes)
        all_reduce(tensor, **options)

    with mock.patch.object(dist, "all_reduce", counted):
        train(settings, data_parallel=True, observer=lambda _: times.append(time.perf_counter()))
    return median(after - before for before, after in pairwise(times)), sum(sizes) / STEPS


def on_ranks(count: int) -> list[list[float]]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, f"--nproc-per-node={count}", __file__]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def main() -> None:
    train(Settings("wta"))  # imports and first calls belong to neither rule
    rows = []
    for vocab in (6, 8):
        clapp = train(Settings("clapp", 3, vocab)).metrics
        wta = train(Settings("wta", 3, vocab, train_size=4 * vocab**4)).metrics
        times = [f"{run['seconds']:.2f} ({run['train_seconds']:.2f})" for run in (clapp, wta)]
        rows.append([vocab, *times, f"{wta['seconds'] / clapp['seconds']:.3f}", "< 0.1"])
    whole = table(["v", "clapp, P = 8 D*", "wta, P = 4 D*", "ratio", "target"], rows)

    rows = []
    for (rule, vocab, per_class), (one, _), (two, size) in zip(CASES, on_ranks(1), on_ranks(2), strict=True):
        case = [rule, 5 * vocab**2, vocab * per_class, f"{size / 1e6:.1f}"]
        rows.append([*case, f"{one * 1e3:.1f}", f"{two * 1e3:.1f}", f"{one / two:.2f}x"])
    ranks = table(["rule", "channels", "batch", "MB a step", "1 rank, ms", "2 ranks, ms", "speed-up"], rows)
    report(
        "rhm_training",
        "Whole runs and ranks on the Random Hierarchy Model",
        "python bench/rhm_training.py",
        "## Seconds of a run at L = 3, with data, probe and test (training alone in brackets)",
        whole,
        "## A step (of layer 3, for a local rule) on ranks of one thread each, over gloo on loopback",
        ranks,
    )


if __name__ == "__main__":
    if "RANK" not in os.environ:
        main()
    else:
        with distributed.process_group():
            results = [step_cost(*case) for case in CASES]
            if distributed.rank() == 0:
                print(json.dumps(results))
