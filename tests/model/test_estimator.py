import pickle
from dataclasses import fields

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neaw
from support.toy_clouds import NAMES, SMALL, rods


def small(**changes):
    return neaw.NeAWClassifier(**SMALL | {"points": 32, "device": "cpu"} | changes)


@pytest.fixture(scope="module")
def ragged():
    clouds, labels = rods(60, points=60)
    return [cloud[: 25 + index % 30] for index, cloud in enumerate(clouds)], [NAMES[label] for label in labels]


def test_cross_validation_on_unequal_clouds_with_string_labels(ragged):
    assert cross_val_score(small(), *ragged, cv=2, error_score="raise").min() > 0.85


def test_as_a_pipeline_step(ragged):
    pipeline = make_pipeline(small(classifier_epochs=1), StandardScaler(), LogisticRegression()).fit(*ragged)
    assert pipeline.score(*ragged) > 0.9
    assert len(pipeline[:-1].get_feature_names_out()) == 24


def test_grid_search_over_numpy_values(ragged):
    search = GridSearchCV(small(), {"classifier_epochs": np.array([1, 40])}, cv=2, error_score="raise").fit(*ragged)
    assert search.best_params_ == {"classifier_epochs": 40}


def test_clones_pickles_and_files_agree(tmp_path):
    clouds, labels = rods(30)
    labels = labels * 10 - 1
    fitted = small().fit(clouds, labels)
    fitted.save(tmp_path / "m.safetensors")
    probabilities = fitted.predict_proba(clouds)
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-5)
    assert fitted.classes_.tolist() == [-1, 9, 19]
    refitted = clone(fitted).fit(torch.tensor(clouds), labels)
    for other in (refitted, pickle.loads(pickle.dumps(fitted)), neaw.load(tmp_path / "m.safetensors")):
        np.testing.assert_array_equal(other.predict_proba(clouds), probabilities)
        np.testing.assert_array_equal(other.predict(clouds), fitted.predict(clouds))
    assert not np.array_equal(small(random_state=1).fit(clouds).transform(clouds), fitted.transform(clouds))


def test_unlabelled_clouds_train_the_encoder():
    clouds, labels = rods(30)
    alone = small().fit(np.concatenate([clouds[::5], clouds]))
    beside = small().fit(clouds[::5], labels[::5], unlabelled=clouds)
    np.testing.assert_array_equal(alone.transform(clouds), beside.transform(clouds))
    with pytest.raises(ValueError, match="without labels"):
        alone.predict(clouds)


def test_every_setting_is_a_parameter():
    assert {field.name for field in fields(neaw.Settings)} - set(small().get_params()) == {"seed", "validation"}


def test_bad_input_is_named():
    clouds, labels = rods(6)
    with pytest.raises(NotFittedError):
        small().predict(clouds)
    for y, message in [(labels[:5], "6 clouds"), (labels * 0, "one class"), (labels + 0.5, "continuous")]:
        with pytest.raises(ValueError, match=message):
            small().fit(clouds, y)
    with pytest.raises(ValueError, match="2-D"):
        small().fit(clouds).transform(clouds[..., :2])
