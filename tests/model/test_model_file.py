import numpy as np
import pytest
import safetensors.torch
import torch

import neaw
from neaw.model import point_model
from neaw.training import Training
from support.toy_clouds import NAMES, rod_dataset, rods, small_settings


@pytest.fixture(scope="module")
def model():
    return Training(rod_dataset(), small_settings(), "cpu").run().model


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_loaded_model_preprocesses_and_predicts_as_the_saved_one(model, path):
    clouds, labels = rods(15, seed=2)
    loaded = neaw.load(path.parent)
    assert (loaded.settings, loaded.preprocessing) == (model.settings, model.preprocessing)
    np.testing.assert_array_equal(loaded.predict_proba(clouds), model.predict_proba(clouds))
    assert loaded.score(clouds * 1000 + 5e6, np.array(NAMES)[labels]) > 0.9
    assert loaded.predict(clouds[:0]).shape == (0,)
    with pytest.raises(ValueError, match="none of the labels"):
        loaded.score(clouds, labels)


def test_any_cut_or_changed_byte_is_noticed(model, path):
    intact = path.read_bytes()
    for place in range(0, len(intact), 37):
        path.write_bytes(intact[:place])
        with pytest.raises(ValueError, match="damaged"):
            neaw.load(path)
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 1]) + intact[place + 1 :])
        with pytest.raises(ValueError, match=r"model\.safetensors"):
            neaw.load(path)


def test_a_newer_file_asks_for_an_upgrade(model, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(point_model, "VERSION", point_model.VERSION + 1)
        model.save(path)
    with pytest.raises(ValueError, match=r"newer.*upgrade"):
        neaw.load(path)


def test_other_files_are_refused(path):
    safetensors.torch.save_file({"weight": torch.ones(2)}, path)
    with pytest.raises(ValueError, match="not a neaw model"):
        neaw.load(path)
    torch.save({"weight": torch.ones(2)}, path)
    with pytest.raises(ValueError, match="not a neaw model"):
        neaw.load(path)
    with pytest.raises(FileNotFoundError, match="no model file"):
        neaw.load(path.with_name("absent"))
