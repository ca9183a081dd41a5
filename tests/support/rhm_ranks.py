"""Run under torchrun with a folder as the argument: a sweep, and then data-parallel steps of every rule."""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

from neaw import distributed
from neaw.experiments.sweep import open_sweep
from neaw.rhm import RULES, Settings, train
from neaw.rhm.ranks import Ranks


def job(number, folder):
    """Waits until both ranks have a job, so it ends only if they share the work."""
    Path(folder, f"started-{os.environ['RANK']}").touch()
    while len(list(Path(folder).glob("started-*"))) < 2:
        time.sleep(0.01)
    return {"square": number**2, "rank": int(os.environ["RANK"]), "alone": not distributed.is_distributed()}


def sweep(folder):
    rank, jobs = os.environ["RANK"], [{"number": number, "folder": str(folder)} for number in range(5)]
    rounds = []
    for _ in range(2):  # the second finds the runs stored; each rank has a folder of its own, as on two machines
        with open_sweep(folder / f"runs-{rank}") as runner:
            rounds.append(runner.map(job, jobs))
    (folder / f"sweep-{rank}.json").write_text(json.dumps(rounds))


def flat(network):
    return torch.cat([tensor.flatten() for layer in network.hidden for tensor in layer.learned])


def equal_on_all_ranks(run):
    if run.network.hidden:
        weights = Ranks(shared=True).gather(flat(run.network)[None], 2)
        assert torch.equal(weights[0], weights[1]), f"{run.settings.rule} drifts at step {run.step}"


def data_parallel(folder):
    torch.set_default_dtype(torch.float64)
    # Three objects of three or five samples make shares of unequal size; the larger batch goes through a table.
    cases = [{"rule": "wta"}, {"rule": "fa", "steps": 3, "pretrain": 0.45}]
    cases += [{"rule": rule, "steps": 3, "per_class": 5} for rule in RULES if rule not in ("wta", "untrained", "fa")]
    for rule in ("clapp", "simclr", "lpl"):
        for more in ({"training": "joint"}, {"training": "end-to-end"}, {"one_pair": True}):
            cases.append({"rule": rule, "steps": 3, "per_class": 3} | more)
    gaps = {}
    for case in cases:
        case |= {"pretrain": 0.0} if case["rule"] in ("dfa", "mean-mask", "linear-feedback") else {}
        case |= {"per_class": 99} if case["rule"] == "ica" else {}
        settings = Settings(levels=3, vocab=3, train_size=301, test_size=10, probe_size=10, **case)
        shared = train(settings, data_parallel=True, observer=equal_on_all_ranks)
        assert shared.metrics["ranks"] == 2
        gaps[str(case)] = (flat(shared.network) - flat(train(settings).network)).abs().max().item()

    ranks = Ranks(shared=True)
    assert torch.equal(ranks.gather(ranks.share(torch.ones(1, 3)), 1), torch.ones(1, 3))
    # With more ranks than samples a share is empty; here the first rank takes all.
    distributed.shard = lambda rows: rows if dist.get_rank() == 0 else rows[:0]
    for case in cases:
        settings = Settings(levels=3, vocab=3, train_size=301, test_size=10, probe_size=10, **case)
        gaps[f"empty share, {case}"] = (
            (flat(train(settings, data_parallel=True).network) - flat(train(settings).network)).abs().max().item()
        )
    (folder / f"gaps-{dist.get_rank()}.json").write_text(json.dumps(gaps))


if __name__ == "__main__":
    sweep(Path(sys.argv[1]))
    with distributed.process_group():
        data_parallel(Path(sys.argv[1]))
