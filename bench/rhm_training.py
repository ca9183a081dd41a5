"""Whole runs on the Random Hierarchy Model: `wta` against CLAPP, and one rank against two."""

import json
import os
import subprocess
import sys
import time

import torch
from harness import report, table

from neaw import distributed
from neaw.rhm import Settings, train
from neaw.rhm.rules.clapp import Clapp
from neaw.rhm.rules.simclr import SimClr
from neaw.rhm.self_supervised import Learner
from neaw.rhm.trainer import prepare

CASES = [
    ("simclr", 8, 32, False),
    ("simclr", 8, 128, False),
    ("simclr", 16, 16, False),
    ("simclr", 16, 64, False),
    ("clapp", 8, 32, False),
    ("clapp", 8, 128, True),
    ("clapp", 8, 1024, True),
]
"""The rule, v, the samples of each object, and whether there is one pair a sample."""


def top_layer_step(rule: str, vocab: int, per_class: int, one_pair: bool) -> tuple[float, int]:
    """The seconds of a step of layer 3, and the bytes that a rank contributes to its two sums."""
    settings = Settings(rule, 3, vocab, train_size=4096, test_size=1, per_class=per_class, one_pair=one_pair)
    run = prepare(settings, data_parallel=True)
    layers = run.add_relu_layers(bias=True)
    *_, (number, inputs) = run.layer_by_layer()
    learner = Learner(run, {"clapp": Clapp, "simclr": SimClr}[rule], layers[number:], number, inputs)
    times = []
    with torch.inference_mode():
        for _ in range(9):
            start = time.perf_counter()
            learner.step()
            times.append(time.perf_counter() - start)
    parameters = sum(tensor.numel() for tensor in learner.layer_adam.tensors + learner.loss_adam.tensors)
    return sorted(times)[4], 4 * (parameters + len(learner.objects) * layers[number].weight.shape[2])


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
    for (rule, vocab, per_class, one_pair), (one, size), (two, _) in zip(CASES, on_ranks(1), on_ranks(2), strict=True):
        case = [rule + " --one-pair" * one_pair, 5 * vocab**2, vocab * per_class, f"{size / 1e6:.1f}"]
        rows.append([*case, f"{one * 1e3:.1f}", f"{two * 1e3:.1f}", f"{one / two:.2f}x"])
    ranks = table(["rule", "channels", "batch", "MB a step", "1 rank, ms", "2 ranks, ms", "speed-up"], rows)
    report(
        "rhm_training",
        "Whole runs and ranks on the Random Hierarchy Model",
        "python bench/rhm_training.py",
        "## Seconds of a run at L = 3, with data, probe and test (training alone in brackets)",
        whole,
        "## A step of layer 3 on ranks of one thread each, over gloo on loopback",
        ranks,
    )


if __name__ == "__main__":
    if "RANK" not in os.environ:
        main()
    else:
        with distributed.process_group():
            results = [top_layer_step(*case) for case in CASES]
            if distributed.rank() == 0:
                print(json.dumps(results))
