import json
from pathlib import Path

from support.two_ranks import torchrun


def test_ranks_share_a_sweep_and_train_as_one_process_would(tmp_path):
    done = torchrun(Path(__file__).parents[1] / "support" / "rhm_ranks.py", tmp_path)
    assert done.returncode == 0, done.stderr

    def of_each_rank(name):
        return [json.loads((tmp_path / f"{name}-{rank}.json").read_text()) for rank in range(2)]

    (first, resumed), other = of_each_rank("sweep")
    assert [first, resumed] == other and first == resumed
    assert [run["square"] for run in first] == [0, 1, 4, 9, 16]
    assert {run["rank"] for run in first} == {0, 1} and all(run["alone"] for run in first)
    assert len(list((tmp_path / "runs-0").iterdir())) == 5

    for gaps in of_each_rank("gaps"):
        assert len(gaps) > 40 and {case: gap for case, gap in gaps.items() if not gap < 1e-7} == {}


def test_the_command_trains_on_two_ranks(tmp_path):
    done = torchrun("-m", "neaw", "rhm", "train", "--levels=2", "--vocab=4", "--steps=5", f"--out={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("test error") == 1 and json.loads((tmp_path / "metrics.json").read_text())["ranks"] == 2
