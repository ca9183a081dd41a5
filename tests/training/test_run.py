import json
import subprocess
import sys
import time

import pytest

from neaw.storage import lock_run_directory
from neaw.training import checkpoint, run
from support.toy_clouds import SMALL_OPTIONS, rod_dataset, small_best, small_settings, write_rods

SETTINGS = small_settings(classifier_epochs=3)


def train(folder, settings=SETTINGS, load=rod_dataset, **options):
    return run.train_run(folder, load, settings, device="cpu", **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture(autouse=True)
def save_every_epoch_and_draw_nothing(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(run, "plot_activity", lambda activities: None)
    monkeypatch.setattr(run, "save_figure", lambda figure, path: None)


def interrupt(folder, monkeypatch, at_write, **options):
    """Stop a run just before its `at_write`th file would have been complete."""
    writes = iter(range(1, 100))

    def fsync(_):
        if next(writes) == at_write:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.fsync", fsync)
        train(folder, **options)


@pytest.mark.parametrize("at_write", range(1, 10))  # Six epochs, the last checkpoint, the model and the metrics.
def test_a_run_stopped_anywhere_resumes_to_the_same_bits(tmp_path, monkeypatch, at_write):
    unbroken = train(tmp_path / "unbroken")
    interrupt(tmp_path / "broken", monkeypatch, at_write)
    resumed = train(tmp_path / "broken")
    assert resumed.pop("resumed") == (at_write > 1)
    assert all(value == unbroken[name] for name, value in resumed.items() if "seconds" not in name)
    files = contents(tmp_path / "broken")
    assert set(files) == {"model.safetensors", "metrics.json"}
    assert files["model.safetensors"] == contents(tmp_path / "unbroken")["model.safetensors"]


@pytest.mark.parametrize("at_write", [2, 4])  # In the encoder's stage, and in the classifier's.
def test_the_preset_best_with_rotations_resumes_to_the_same_bits(tmp_path, monkeypatch, at_write):
    monkeypatch.setattr("neaw.training.encoder.PROTOTYPE_STEPS", 3)
    settings = small_best(epochs=2, classifier_epochs=3, rotations=2)
    train(tmp_path / "unbroken", settings)
    interrupt(tmp_path / "broken", monkeypatch, at_write, settings=settings)
    assert train(tmp_path / "broken", settings)["resumed"]
    assert contents(tmp_path / "broken")["model.safetensors"] == contents(tmp_path / "unbroken")["model.safetensors"]


def test_a_killed_process_resumes_to_the_same_bits(tmp_path):
    data = write_rods(tmp_path / "rods.npz")
    program = (
        "from neaw import cli, training; import neaw.training.checkpoint as c; c.SECONDS_BETWEEN_SAVES = 0; cli.main()"
    )
    command = [sys.executable, "-c", program, "train", "--data", data, *SMALL_OPTIONS, "--device", "cpu", "--out"]
    with subprocess.Popen([*command, tmp_path / "killed"]) as process:
        while process.poll() is None and not (tmp_path / "killed" / run.CHECKPOINT_FILE).exists():
            time.sleep(0.002)
        process.kill()
    for name in ("killed", "unbroken"):
        subprocess.run([*command, tmp_path / name], check=True)
    killed, unbroken = contents(tmp_path / "killed"), contents(tmp_path / "unbroken")
    assert json.loads(killed["metrics.json"])["resumed"]
    assert set(killed) == set(unbroken)
    assert killed["model.safetensors"] == unbroken["model.safetensors"]


@pytest.mark.parametrize(
    ("other", "message"),
    [({"settings": small_settings(classifier_epochs=3, seed=1)}, "seed"), ({"load": lambda: rod_dataset(48)}, "data")],
)
def test_an_unfinished_run_is_not_mixed_with_another(tmp_path, monkeypatch, other, message):
    interrupt(tmp_path, monkeypatch, 3)
    with pytest.raises(ValueError, match=f"differs in {message};"):
        train(tmp_path, **other)
    assert not train(tmp_path, overwrite=True, **other)["resumed"]


def test_a_finished_run_survives_until_its_replacement_is_ready(tmp_path, monkeypatch):
    train(tmp_path)
    finished = contents(tmp_path)
    with pytest.raises(FileExistsError, match="finished run"):
        train(tmp_path, load=pytest.fail)
    interrupt(tmp_path, monkeypatch, 5, settings=small_settings(seed=1), overwrite=True)
    assert finished.items() <= contents(tmp_path).items()
    assert train(tmp_path, small_settings(seed=1), overwrite=True)["resumed"]


def test_a_lone_model_file_is_kept(tmp_path):
    (tmp_path / "model.safetensors").write_text("precious")
    with pytest.raises(FileExistsError, match="holds a model"):
        train(tmp_path)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with lock_run_directory(tmp_path), pytest.raises(FileExistsError, match="another run"):
        train(tmp_path, overwrite=True)
