"""The point-cloud model as a scikit-learn estimator."""

import os
from collections.abc import Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from neaw.data import UNLABELLED, CloudDataset, Preprocessing, Split, prepare_clouds, resolve_preprocessing
from neaw.layers import Gate
from neaw.model.point_model import as_arrays, is_file_list
from neaw.settings import Settings
from neaw.training import Training


class NeAWClassifier(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """An encoder trained without labels, and a classifier on its features.

    `X` is an array `[M, N, D]` or a list of arrays `[n, D]` of any sizes. `preset` is "paper" or "best", and
    arguments left at None take its value; `neaw.Settings` explains them, and `neaw.data.Preprocessing` explains
    `points`, `columns`, `up_axis` and `scaling`. `device=None` takes a GPU where there is one.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The fitted `neaw.PointModel`.
    """

    def __init__(
        self,
        preset: str = "paper",
        *,
        widths: Sequence[int] | None = None,
        init: str | None = None,
        rule: str | None = None,
        a: float | None = None,
        b: float | None = None,
        gate: Gate | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | Sequence[float] | None = None,
        movement: float | None = None,
        hidden: Sequence[int] | None = None,
        classifier_epochs: int | None = None,
        classifier_batch_size: int | None = None,
        classifier_lr: float | None = None,
        classifier_schedule: str | None = None,
        classifier_dropout: float | None = None,
        classifier_smoothing: float | None = None,
        classifier_scaling: str | None = None,
        rotations: int | None = None,
        radii: Sequence[float] | None = None,
        axes: Sequence[str] | None = None,
        readouts: Sequence[str] | None = None,
        points: int | None = None,
        columns: str | None = None,
        up_axis: str = Preprocessing.up_axis,
        scaling: str = Preprocessing.scaling,
        device: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.preset = preset
        self.widths = widths
        self.init = init
        self.rule = rule
        self.a = a
        self.b = b
        self.gate = gate
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.movement = movement
        self.hidden = hidden
        self.classifier_epochs = classifier_epochs
        self.classifier_batch_size = classifier_batch_size
        self.classifier_lr = classifier_lr
        self.classifier_schedule = classifier_schedule
        self.classifier_dropout = classifier_dropout
        self.classifier_smoothing = classifier_smoothing
        self.classifier_scaling = classifier_scaling
        self.rotations = rotations
        self.radii = radii
        self.axes = axes
        self.readouts = readouts
        self.points = points
        self.columns = columns
        self.up_axis = up_axis
        self.scaling = scaling
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, unlabelled: Any = ()) -> Self:
        """With `y=None` only the encoder is trained. The `unlabelled` clouds join `X` in training the encoder."""
        settings = self._settings()
        if is_file_list(X):
            raise ValueError("X names files, and fit takes arrays; read the files with neaw.data.load_files")
        clouds = as_arrays(X)
        if y is None:
            classes, labels = np.empty(0), np.full(len(clouds), UNLABELLED)
        else:
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
            if len(y) != len(clouds):
                raise ValueError(f"X holds {len(clouds)} clouds, but y holds {len(y)} labels")
            classes, labels = np.unique(y, return_inverse=True)

        requested = Preprocessing(self.points, self.columns, self.up_axis, self.scaling)
        preprocessing = resolve_preprocessing(clouds, requested)
        points = prepare_clouds(clouds, preprocessing)
        if len(unlabelled):
            points = np.concatenate([points, prepare_clouds(as_arrays(unlabelled), preprocessing)])
            labels = np.pad(labels, (0, len(unlabelled)), constant_values=UNLABELLED)

        names: list[Any] = classes.tolist()
        dataset = CloudDataset(Split(points, labels), Split(points[:0], labels[:0]), names, preprocessing)
        self.model_ = Training(dataset, settings, self.device, self.gate).run().model
        self.classes_ = classes
        self._n_features_out = self.model_.encoder.out_features
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The encoder's features, `[M, K]`."""
        check_is_fitted(self)
        return self.model_.transform(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file for `neaw.load`, `neaw predict` and `neaw embed`."""
        check_is_fitted(self)
        self.model_.save(path)

    def _settings(self) -> Settings:
        state = self.random_state
        seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
        given = self.get_params(deep=False) | {"seed": seed}
        return Settings.from_preset(**{field.name: given.get(field.name) for field in fields(Settings)})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
