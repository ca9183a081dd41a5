"""format1/ holds a model and a checkpoint that version 0.1.0 wrote, its training clouds, and what it predicted."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import neaw
from neaw.data import CloudDataset, Split
from neaw.training.run import CHECKPOINT_FILE, train_run

FILES = Path(__file__).with_name("format1")
CLOUDS = dict(np.load(FILES / "clouds.npz"))


def resume(folder, **changes):
    old, train = neaw.load(FILES), Split(CLOUDS["points"], CLOUDS["labels"])
    dataset = CloudDataset(train, Split(train.points[:0], train.labels[:0]), old.class_names, old.preprocessing)
    shutil.copy(FILES / CHECKPOINT_FILE, folder)
    return train_run(folder, lambda: dataset, neaw.Settings(**vars(old.settings) | changes), device="cpu")


def test_the_model_predicts_as_it_did():
    np.testing.assert_allclose(neaw.load(FILES).predict_proba(CLOUDS["points"]), CLOUDS["probabilities"], atol=1e-5)


def test_the_checkpoint_resumes_to_that_model(tmp_path):
    assert resume(tmp_path)["resumed"]
    torch.testing.assert_close(neaw.load(tmp_path).state_dict(), neaw.load(FILES).state_dict(), atol=1e-4, rtol=0)


def test_the_checkpoint_is_not_resumed_under_a_setting_that_it_never_had(tmp_path):
    with pytest.raises(ValueError, match="differs in rotations"):
        resume(tmp_path, rotations=2)
