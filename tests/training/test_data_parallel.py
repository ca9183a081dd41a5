import json
from pathlib import Path

import torch
from torch.testing import assert_close

from support.toy_clouds import SMALL_OPTIONS, write_rods
from support.two_ranks import torchrun

EXACTLY = {"rtol": 0, "atol": 0}


def test_two_ranks_learn_as_one_process_and_fail_together(tmp_path):
    # One test, so that the processes start once however the tests are spread over workers.
    finished = torchrun(Path(__file__).with_name("rank_program.py"), tmp_path)
    assert finished.returncode == 0, finished.stderr
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))

    for name in ("step", "trainer", "best"):
        assert_close(first[name], second[name], **EXACTLY)
        for together, alone in first[name]:
            assert_close(together, alone)

    assert_close(first["ddp"], second["ddp"], **EXACTLY)
    assert not torch.equal(first["ddp"][0][0], first["ddp"][-1][0])

    assert "other rank" in first["errors"]["nan"]
    assert "nan" in second["errors"]["nan"].lower()
    for results in (first, second):
        assert_close(*results["own group"])
        assert_close(*results["errors"]["weights"], **EXACTLY)
        assert "no such data" in results["errors"]["set-up"]
        assert "differ in their data" in results["errors"]["unequal"]


def test_the_train_command_under_torchrun(tmp_path):
    data = write_rods(tmp_path / "rods.npz")
    finished = torchrun("-m", "neaw", "train", "--data", data, *SMALL_OPTIONS, "--device", "cpu", "--out", tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("test accuracy") == 1
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["ranks"] == 2
    assert metrics["test_accuracy"] > 0.9
