import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import neaw
from neaw.cli import build_app
from support.toy_clouds import NAMES, SMALL_OPTIONS, rods, write_rods


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "neaw", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    data = write_rods(folder / "rods.npz")
    return folder, run("train", "--data", data, *SMALL_OPTIONS, "--up-axis", "y", "--out", folder)


@pytest.fixture
def scans(tmp_path):
    """A cloud of each class, of another size and scale than in training."""
    paths = [tmp_path / name for name in ("b.xyz", "a b.xyz", "ü.xyz")]
    for path, cloud in zip(paths, rods(3, seed=5, points=100)[0], strict=True):
        np.savetxt(path, cloud * 30)
    return paths


def test_train_reports_and_writes_its_results(trained):
    folder, result = trained
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["test_accuracy"] > 0.9
    assert metrics["activity_variance"] > metrics["initial_activity_variance"]
    assert metrics["settings"]["widths"] == [12, 16, 24]
    assert f"test accuracy: {metrics['test_accuracy']:.2%}" in result.stdout
    assert f"activity variance: {metrics['activity_variance']:.4f}" in result.stdout
    assert "encoder epoch 3/3" in result.stderr
    assert (folder / "activity.png").read_bytes().startswith(b"\x89PNG")


def test_predict_prints_a_line_a_file(trained, scans):
    lines = [line.split("\t") for line in run("predict", trained[0] / "model.safetensors", *scans).stdout.splitlines()]
    assert [line[:2] for line in lines] == [[str(path), name] for path, name in zip(scans, NAMES, strict=True)]
    expected = neaw.load(trained[0]).predict_proba([np.loadtxt(path) for path in scans]).max(1)
    assert [float(line[2]) for line in lines] == pytest.approx(expected, abs=1e-4)


def test_predict_takes_a_folder(trained, scans, tmp_path):
    assert sorted(run("predict", trained[0], tmp_path).stdout.splitlines()) == sorted(
        run("predict", trained[0], *scans).stdout.splitlines()
    )


def test_embed_writes_features_and_keeps_an_existing_file(trained, scans, tmp_path):
    out = tmp_path / "features.npz"
    run("embed", trained[0], *scans, "--out", out)
    with pytest.raises(FileExistsError, match="--overwrite"):
        run("embed", trained[0], scans[0], "--out", out)
    with np.load(out) as arrays:
        assert arrays["paths"].tolist() == list(map(str, scans))
        expected = neaw.load(trained[0]).transform([np.loadtxt(path) for path in scans])
        np.testing.assert_array_equal(arrays["features"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--widths", "64,wide"], "--widths takes whole numbers"),
        (["--lr", "0.1", "0.2"], "2 rates for 3 layers"),
        (["--lr", "0.1", "--movement", "1"], "one of them"),
        (["--radii", "0.2"], "radii is a setting of the preset 'best'"),
        (["--preset", "best", "--widths", "8"], "1 widths for the readouts"),
        (["--preset", "best", "--axes", "polar"], "unknown axes 'polar'"),
        (["--device", "gpu"], "unknown device"),
        (["--device", "cuda:99"], "not available"),
    ],
)
def test_a_bad_option_is_named_before_any_work(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run("train", *options, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_refused_run_leaves_no_folder_of_its_making(tmp_path):
    (tmp_path / "mine").mkdir()
    for out in (tmp_path / "runs" / "new", tmp_path / "mine"):
        with pytest.raises(FileNotFoundError):
            run("train", "--data", tmp_path / "absent.npz", "--out", out)
    assert list(tmp_path.rglob("*")) == [tmp_path / "mine"]


def test_the_preset_best_trains_predicts_and_reports(scans, tmp_path):
    data, folder = write_rods(tmp_path / "rods.npz"), tmp_path / "run"
    small = ["--widths", 4, 8, "--readouts", "residuals", "counts", "--radii", 0.5, 1, "--epochs", 1, "--hidden", 16]
    run("train", "--preset", "best", "--data", data, *small, "--classifier-lr", 0.01, "--out", folder)
    assert json.loads((folder / "metrics.json").read_text())["test_accuracy"] > 0.9
    assert run("predict", folder, scans[2]).stdout.split("\t")[1] == NAMES[2]
    run("report", folder)
    assert "winners in layer 4" in (folder / "report.html").read_text(encoding="utf-8")


def test_help_imports_no_torch():
    modules = imported_by("--help")
    assert "typer" in modules and "torch" not in modules


def test_training_imports_nothing_slow(tmp_path):
    data = write_rods(tmp_path / "rods.npz")
    modules = imported_by("train", "--data", data, *SMALL_OPTIONS, "--device", "cpu", "--out", tmp_path)
    assert "torch" in modules and not modules & {"torch._dynamo", "sympy", "sklearn", "matplotlib.pyplot"}
