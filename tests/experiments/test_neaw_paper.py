import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from neaw import Settings
from neaw.baselines import DenseEncoder
from neaw.cli import build_app
from neaw.data import Preprocessing, load_dataset
from neaw.experiments.paper import local
from neaw.experiments.paper.readings import build_reading
from neaw.experiments.paper.study import SIZES, Study
from neaw.experiments.paper.trial import Trial
from neaw.experiments.registry import Request, available, reproduce
from neaw.experiments.reproductions import point_mnist
from neaw.experiments.sweep import open_sweep
from neaw.settings import INITS
from neaw.training import Training
from neaw.training.encoder import Schedule
from support.toy_clouds import write_rods


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("reproduce")


@pytest.fixture(scope="module")
def rods(tmp_path_factory):
    return write_rods(tmp_path_factory.mktemp("rods") / "rods.npz", train=60)


def test_every_quick_size_writes_its_figure_and_numbers_and_is_not_run_twice(out, subtests):
    # One test, so that the reproductions share their runs as they do for a user.
    for name in (name for name in available() if not name.startswith("rhm-")):
        with subtests.test(name):
            table, numbers, figure = reproduce(name, out, Request(quick=True))
            assert all(word in table.read_text(encoding="utf-8") for word in ("untrained", "linear", "equal-norm"))
            assert "NaN" not in numbers.read_text() and figure.read_bytes().startswith(b"\x89PNG")

    runs = []
    _, numbers, _ = reproduce("table1", out, Request(quick=True), log=runs.append)
    cells = {cell["method"]: cell["runs"][0] for cell in json.loads(numbers.read_text())["numbers"]["cells"][:7]}
    assert not runs and cells["neaw"]["variance"] > cells["untrained"]["variance"] + 0.2


def test_a_trial_scores_as_neaw_train_does(rods):
    sizes = {"widths": (12, 16), "hidden": (8,), "epochs": 2, "classifier_epochs": 3}
    ours = local.score(data=rods, readout="dropout", validation=True, **sizes)
    theirs = Training(load_dataset(rods, Preprocessing()), Settings(validation=0.2, **sizes), "cpu").run().metrics()
    assert (ours["accuracy"], ours["variance"]) == (theirs["validation_accuracy"], theirs["activity_variance"])


def test_settings_are_chosen_on_validation_data_and_a_diverged_trial_loses(rods, tmp_path, monkeypatch):
    def score(movement=Settings.movement, readout="plain", validation=False, **_):
        assert validation
        return {"diverged": True} if movement > 1 else {"accuracy": 0.5 - abs(movement - 0.1) + (readout == "rescaled")}

    monkeypatch.setattr(local, "score", score)
    with open_sweep(tmp_path) as sweep:
        study = Study(sweep, Request(data=rods))
        (best,) = study.tune([study.trial("oja")])
    assert (best.movement, best.readout, best.validation) == (0.3 * Settings.movement, "rescaled", False)


def test_divergence_is_a_result(rods):
    assert local.score(data=rods, method="neaw-ah", widths=(4,), epochs=1, movement=500.0) == {"diverged": True}


def test_small_shares_keep_every_class_and_never_meet_the_validation_clouds(rods):
    train, held_out, _ = Trial(rods, validation=True, share=0.01).load()
    assert sorted(train.labels.tolist()) == [0, 1, 2] and len(held_out.labels) == 12
    assert torch.cdist(train.clouds.read().flatten(1), held_out.clouds.read().flatten(1)).min() > 0.1


@pytest.fixture(scope="module")
def many_rods(tmp_path_factory):
    """Enough clouds for the short schedule to be shorter than the paper's."""
    return write_rods(tmp_path_factory.mktemp("rods") / "many.npz", train=2001)


@pytest.mark.parametrize("schedule", [None, "paper"])
@pytest.mark.parametrize("rule", ["neaw", "hebb"])
def test_the_papers_rate_is_literal_on_every_schedule(rule, schedule, many_rods, tmp_path):
    with open_sweep(tmp_path) as sweep:
        study = Study(sweep, Request(data=many_rods, schedule=schedule))
    trial = study.at_paper_rate(rule, "linear")
    assert local.start_training(trial, study.parts).schedule == Schedule(0.01, 50 * 501, 1)


@pytest.mark.parametrize(("schedule", "searched", "tested"), [("short", 10, 50), ("paper", 100, 100)])
def test_a_baseline_is_tested_on_a_longer_run_than_it_is_tuned_on(schedule, searched, tested, many_rods, tmp_path):
    with open_sweep(tmp_path) as sweep, patch.object(Study, "score", autospec=True) as score:
        score.side_effect = lambda _, trials: [{"accuracy": -trial.baseline_lr} for trial in trials]
        study = Study(sweep, Request(data=many_rods, schedule=schedule))
        (best,) = study.tune([study.trial("backprop")])
    assert {trial.epochs for call in score.call_args_list for trial in call.args[1]} == {searched}
    assert (best.epochs, best.baseline_lr) == (tested, pytest.approx(3e-4 / 9))


def test_both_inits_share_a_baselines_search_and_only_its_test_sees_whole_clouds(rods, tmp_path, monkeypatch):
    seen, features = [], DenseEncoder.features
    monkeypatch.setattr(DenseEncoder, "features", lambda *call: seen.append(call[2]) or features(*call))
    with open_sweep(tmp_path) as sweep:
        study = Study(sweep, Request(quick=True, data=rods))
        study.size = replace(study.size, baseline_rates=(1e-3, 3e-3))
        study.test(study.tune([study.trial("backprop", init) for init in INITS]))
    assert seen == [16, 16, None, None]


def test_data_that_changed_while_the_process_ran_is_read_again(tmp_path):
    for clouds in (30, 45):
        data = write_rods(tmp_path / "rods.npz", train=clouds)
        with open_sweep(tmp_path) as sweep:
            assert Study(sweep, Request(data=data)).clouds == clouds


def test_each_schedule_writes_its_own_files(many_rods, tmp_path, monkeypatch):
    monkeypatch.setattr(Study, "score", lambda _, trials: [{"accuracy": 0.5}] * len(trials))
    monkeypatch.delattr("neaw.experiments.reproductions.no_wta.draw")
    command = ["reproduce", "no-wta", "--data", str(many_rods), "--out", str(tmp_path)]
    for option in (["--schedule", "paper"], []):
        CliRunner().invoke(build_app(), command + option, catch_exceptions=False)
    assert "50 encoder and 100 classifier epochs" in (tmp_path / "no-wta-many-paper.md").read_text()
    assert "6 encoder and 32 classifier epochs" in (tmp_path / "no-wta-many.md").read_text()


@pytest.mark.parametrize("activity", ["wins", "batch wins", "firing"])
def test_each_reading_of_activity_takes_its_own_step(activity):
    settings, x = Settings(widths=(5,), init="equal-norm"), torch.randn(3, 20, 3) + 0.5
    encoder = build_reading(settings, 3, activity)
    weight = build_reading(settings, 3, "wins").weights[0].detach()
    for each in (weight, encoder.weights[0].data):
        each.abs_()  # so that some winners do not fire
    distances = torch.cdist(x, weight[None])
    won = distances == distances.amin(2, keepdim=True)
    active = (won & (x @ weight.T > 0) if activity == "firing" else won).sum(1).float()
    active = active.mean(0).expand(3, 5) if activity == "batch wins" else active
    pull = x[torch.arange(3)[:, None], distances.argmin(1)] - weight
    encoder.learn(x, 0.5)
    expected = weight + 0.5 / 20 * (torch.sign(4 - active)[..., None] * pull).mean(0)
    torch.testing.assert_close(encoder.weights[0].data, expected)


def test_the_search_goes_past_its_grid_while_the_largest_step_is_best(rods, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "score", lambda movement=Settings.movement, **_: {"accuracy": -abs(movement - 16)})
    with open_sweep(tmp_path) as sweep:
        study = Study(sweep, Request(data=rods))
        assert study.tune([study.trial("oja")])[0].movement == pytest.approx(30 * Settings.movement)


@pytest.mark.parametrize("inside", [".", "runs/reproduce"])
def test_results_inside_the_data_folder_are_not_taken_for_changed_data(inside, tmp_path, monkeypatch):
    for name in ("long", "flat"):
        (tmp_path / name).mkdir()
        for number in range(10):
            np.save(tmp_path / name / f"{number}.npy", torch.rand(32, 3).numpy())
    monkeypatch.setattr(local, "score", lambda **_: {"accuracy": 0.5, "variance": 0.5, "variance_by_epoch": [0.5]})
    monkeypatch.setattr("neaw.experiments.reproductions.a_b.draw", lambda _: None)
    monkeypatch.setattr("neaw.plotting.save_figure", lambda _, path: path.write_bytes(b"picture"))

    def new_runs():
        runs = []
        reproduce("a-b", tmp_path / inside, Request(quick=True, data=tmp_path), runs.append)
        return len(runs)

    assert (new_runs(), new_runs()) == (8, 0)
    np.save(tmp_path / "long" / "10.npy", torch.rand(32, 3).numpy())
    assert new_runs() == 8


def test_a_run_stored_by_release_0_1_is_found(tmp_path):
    (tmp_path / "a79de7f2df742e5b18c0.json").write_text('{"result": {"accuracy": 0.125}}')
    with open_sweep(tmp_path) as sweep:
        study = Study(sweep, Request(quick=True))
        assert study.score([study.trial("oja", "equal-norm")]) == [{"accuracy": 0.125}]


def test_point_mnist_is_tuned_on_part_of_the_clouds_and_tested_on_all(many_rods, tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "short", replace(SIZES["short"], most_clouds=1000))
    with open_sweep(tmp_path) as sweep, patch.object(Study, "score", autospec=True) as score:
        score.side_effect = lambda _, trials: [{"accuracy": -trial.movement} for trial in trials]
        numbers = point_mnist.measure(sweep, Request(data=many_rods))
    trials = [trial for call in score.call_args_list for trial in call.args[1]]
    assert all((trial.share < 1) == trial.validation for trial in trials)
    assert {trial.movement for trial in trials[-12:] if trial.method == "oja"} == {0.003 * Settings.movement}
    assert "2,001 training clouds" in numbers["schedule"]
