from dataclasses import replace

import numpy as np
import pytest
import torch

from neaw import Settings, load
from neaw.data import CloudDataset, Preprocessing, Split, prepare_clouds
from neaw.training import Training
from support.toy_clouds import rod_dataset, small_settings


def test_neaw_rescues_a_collapsed_start_and_its_one_sided_variant_does_not():
    neaw, hebbian = (
        Training(rod_dataset(), small_settings(rule=rule, lr=None), "cpu").run().metrics()
        for rule in ("neaw", "neaw-h")
    )
    assert neaw["test_accuracy"] > 0.9
    assert neaw["activity_variance"] > 0.85
    assert max(neaw["initial_activity_variance"], hebbian["activity_variance"]) < 0.75


@pytest.mark.parametrize(("scaling", "unit", "offset"), [("centre", 0.002, 0), ("centre", 500, 0), ("none", 0.01, 30)])
def test_size_tells_classes_apart_in_any_unit(scaling, unit, offset, tmp_path):
    labels = np.arange(60) % 2
    clouds = np.random.default_rng(0).normal(size=(60, 32, 3)) * (1 + 2 * labels[:, None, None]) * unit + offset
    preprocessing = Preprocessing(32, scaling=scaling, dimensions=3)
    points = prepare_clouds(clouds, preprocessing)
    dataset = CloudDataset(Split(points[:40], labels[:40]), Split(points[:0], labels[:0]), ["0", "1"], preprocessing)
    Training(dataset, small_settings(lr=None), "cpu").run().model.save(tmp_path / "model.safetensors")
    assert load(tmp_path).score(clouds[40:], labels[40:]) > 0.9


def test_the_hook_sees_every_epoch_of_both_stages():
    seen = []
    training = Training(rod_dataset(), small_settings(classifier_epochs=2), "cpu")
    training.run(lambda trainer: seen.append((trainer.stage, trainer.epoch, len(trainer.history))))
    assert seen == [("encoder", n, n) for n in (1, 2, 3)] + [("classifier", n, n) for n in (1, 2)]


def test_validation_is_stratified_unseen_and_replaces_the_test_set():
    dataset = rod_dataset()
    training = Training(dataset, small_settings(validation=0.2), "cpu").run()
    assert training.held_out.labels.bincount().tolist() == [3, 3, 3]
    parts = [{cloud.tobytes() for cloud in part.clouds.read().numpy()} for part in (training.train, training.held_out)]
    assert parts[0] ^ parts[1] == {cloud.tobytes() for cloud in dataset.train.points}
    assert training.metrics()["test_accuracy"] is None
    assert training.metrics()["validation_accuracy"] > 0.8


def test_labels_reach_only_the_classifier():
    dataset = rod_dataset()
    few = np.where(np.arange(45) % 3 == 0, dataset.train.labels, -1)
    full, partial, none = (
        Training(replace(dataset, train=Split(dataset.train.points, labels)), small_settings(), "cpu").run()
        for labels in (dataset.train.labels, few, np.full(45, -1))
    )
    for other in (partial, none):
        torch.testing.assert_close(other.model.encoder.weights, full.model.encoder.weights, rtol=0, atol=0)
    assert partial.metrics()["test_accuracy"] > 0.8
    assert none.model.classifier is None and none.metrics()["test_accuracy"] is None


@pytest.mark.parametrize(
    "change",
    [
        {"preset": "fastest"},
        {"rule": "bcm"},
        {"epochs": -1},
        {"batch_size": 2.5},
        {"widths": ()},
        {"widths": (4, 0)},
        {"lr": float("nan")},
        {"lr": -1},
        {"lr": (0.1, 0.2)},
        {"validation": 1},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Settings.from_preset(**change)
