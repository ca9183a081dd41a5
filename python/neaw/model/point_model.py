"""A whole model, from raw clouds to classes, and its file."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neaw import data
from neaw.distributed import resolve_device
from neaw.layers import Gate
from neaw.model.classifier import Classifier
from neaw.model.clouds import Points
from neaw.model.encoder import Encoder, PointEncoder
from neaw.model.features import extract_features, feature_blocks
from neaw.model.frame import SIZE_KEEPING_SCALINGS, identity_frame
from neaw.model.layout import Layout
from neaw.model.prototypes import PrototypeEncoder
from neaw.model.tensor_file import read_tensor_file, write_tensor_file
from neaw.seeds import generator_for
from neaw.settings import Settings

MODEL_FILE = "model.safetensors"
KIND, VERSION = "model", 1


def build_encoder(
    settings: Settings, in_features: int, gate: Gate | None = None, columns: str | None = None
) -> Encoder:
    """The untrained encoder that `settings` describe. It depends on `settings.seed`, not on torch's global seed.

    `columns` is that of the preprocessing.
    """
    generator = generator_for(settings.seed, "encoder")
    if settings.preset == "best":
        layout = Layout.of(in_features, columns)
        return PrototypeEncoder(in_features, settings, layout, gate=gate, generator=generator).float()
    rule = (settings.rule, settings.a, settings.b)
    return PointEncoder(in_features, settings.widths, *rule, settings.init, gate=gate, generator=generator).float()


def build_classifier(settings: Settings, in_features: int, classes: int) -> Classifier:
    """The untrained classifier that `settings` describe."""
    generator = generator_for(settings.seed, "classifier")
    return Classifier(
        in_features, classes, settings.hidden, scaling=settings.classifier_scaling, generator=generator
    ).float()


class PointModel(nn.Module):
    """An encoder and a classifier, with the class names and the preprocessing that they were trained with.

    `transform`, `predict_proba`, `predict` and `score` take raw input and preprocess it: an array `[M, N, D]`, a list
    of arrays `[n, D]`, or a list of mesh and cloud files. With no `class_names` the model is an encoder alone.
    """

    def __init__(
        self,
        settings: Settings,
        preprocessing: data.Preprocessing,
        class_names: Sequence[Any] = (),
        gate: Gate | None = None,
    ) -> None:
        super().__init__()
        if preprocessing.dimensions is None:
            raise ValueError("preprocessing is not resolved; pass it through neaw.data.resolve_preprocessing")
        self.settings, self.preprocessing, self.class_names = settings, preprocessing, list(class_names)
        self.encoder = build_encoder(settings, preprocessing.dimensions, gate, preprocessing.columns)
        if preprocessing.scaling in SIZE_KEEPING_SCALINGS:
            self.encoder.frame = identity_frame(preprocessing.dimensions)
        self.classifier = (
            build_classifier(settings, self.encoder.out_features, len(self.class_names)) if self.class_names else None
        )

    def forward(self, points: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The logits of clouds that are already preprocessed."""
        return self.require_classifier()(self.encoder(points, lengths))

    def require_classifier(self) -> Classifier:
        if self.classifier is None:
            raise ValueError("this model was trained without labels, so it can embed clouds but not classify them")
        return self.classifier

    def prepare(self, clouds: Any) -> np.ndarray:
        """Raw clouds or files, preprocessed as the training data was."""
        if is_file_list(clouds):
            return data.load_files(clouds, self.preprocessing)
        return data.prepare_clouds(as_arrays(clouds), self.preprocessing)

    @torch.no_grad()
    def probabilities(self, points: Points) -> Tensor:
        """`[M, classes]` for clouds that are already preprocessed."""
        classifier = self.require_classifier()
        blocks = [classifier(features).float().softmax(1).cpu() for features in feature_blocks(self.encoder, points)]
        return torch.cat(blocks) if blocks else torch.empty(0, classifier.classes)

    def transform(self, clouds: Any) -> np.ndarray:
        """The encoder's features, `[M, K]`."""
        return extract_features(self.encoder, self.prepare(clouds)).cpu().numpy()

    def predict_proba(self, clouds: Any) -> np.ndarray:
        """`[M, classes]`, in the order of `class_names`."""
        self.require_classifier()
        return self.probabilities(self.prepare(clouds)).numpy()

    def predict(self, clouds: Any) -> np.ndarray:
        """Each cloud's class name."""
        return np.asarray(self.class_names)[self.predict_proba(clouds).argmax(1)]

    def score(self, clouds: Any, labels: Any) -> float:
        """The share of clouds classified rightly. `labels` are class names."""
        names = np.asarray(labels).astype(str)
        if names.shape != (len(clouds),):
            raise ValueError(f"got labels of shape {list(names.shape)} for {len(clouds)} clouds")
        if not np.isin(names, np.asarray(self.class_names).astype(str)).any():
            raise ValueError(f"none of the labels is a class of this model, whose classes are {self.class_names}")
        return float(np.mean(self.predict(clouds).astype(str) == names))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically. Residuals are left out, as they lie below the weights' precision."""
        tensors = {name: tensor.float() for name, tensor in self.state_dict().items() if not name.endswith(".residual")}
        description = {
            "settings": asdict(self.settings),
            "preprocessing": asdict(self.preprocessing),
            "class_names": self.class_names,
        }
        write_tensor_file(path, KIND, VERSION, tensors, description)


def load(path: str | os.PathLike[str], device: torch.device | str | None = "cpu") -> PointModel:
    """Read a model file, or the one in a run's folder. `device=None` takes a GPU where there is one."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    tensors, description = read_tensor_file(file, KIND, VERSION)
    try:
        settings = Settings(**description["settings"])
        model = PointModel(settings, data.Preprocessing(**description["preprocessing"]), description["class_names"])
        model.load_state_dict(tensors)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{file} holds a model that this neaw-kernels does not know; upgrade it ({error})") from error
    return model.to(resolve_device(device))


def is_file_list(clouds: Any) -> bool:
    """Whether `clouds` names a file or files, rather than holding points."""
    if isinstance(clouds, str | os.PathLike):
        return True
    return len(clouds) > 0 and all(isinstance(cloud, str | os.PathLike) for cloud in clouds)


def as_arrays(clouds: Any) -> Any:
    """`clouds` in a form that NumPy reads by position: tensors from any device, and a pandas Series too."""
    if isinstance(clouds, Tensor):
        return clouds.detach().to("cpu", torch.promote_types(clouds.dtype, torch.float32)).numpy()
    if isinstance(clouds, np.ndarray):
        return clouds
    return [as_arrays(cloud) if isinstance(cloud, Tensor) else cloud for cloud in clouds]
