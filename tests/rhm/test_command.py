import json

import pytest
from typer.testing import CliRunner

from neaw.cli import build_app
from neaw.rhm import Network


def rhm_train(*arguments):
    return CliRunner().invoke(build_app(), ["rhm", "train", *map(str, arguments)], catch_exceptions=False)


def test_a_run_writes_its_metrics_and_network_and_is_not_overwritten(tmp_path):
    arguments = ["--rule", "wta", "--levels", 3, "--vocab", 6, "--train-size", 5184, "--seed", 7, "--out", tmp_path]
    assert "test error 0.0000" in rhm_train(*arguments).output
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (
        metrics["chance_error"] == pytest.approx(5 / 6) and metrics["seconds"] > 0 and metrics["settings"]["seed"] == 7
    )
    assert len(Network.load(tmp_path / "network.safetensors").hidden) == 3
    with pytest.raises(FileExistsError, match="--overwrite"):
        rhm_train(*arguments)
    assert rhm_train(*arguments, "--overwrite").exit_code == 0


def test_options_reach_the_trainer(tmp_path):
    rhm_train("--levels=2", "--vocab=4", "--steps=2", "--channels=8,9", "--end-to-end", "--one-pair", "--out", tmp_path)
    settings = json.loads((tmp_path / "metrics.json").read_text())["settings"]
    assert (settings["channels"], settings["training"], settings["one_pair"]) == ([8, 9], "end-to-end", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", "1;2"], "separated by commas"),
        (["--joint", "--end-to-end"], "choose one"),
        (["--synonyms", 7], "v\\^\\(s-1\\)"),
    ],
)
def test_bad_options_write_nothing(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        rhm_train(*arguments, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
