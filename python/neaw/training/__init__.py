"""Training the point-cloud model: whole, or stage by stage."""

from neaw.model.features import extract_features, feature_blocks, measure_activity
from neaw.model.point_model import build_classifier, build_encoder
from neaw.training.classifier import ClassifierTrainer
from neaw.training.encoder import EncoderTrainer
from neaw.training.pipeline import Training

__all__ = [
    "ClassifierTrainer",
    "EncoderTrainer",
    "Training",
    "build_classifier",
    "build_encoder",
    "extract_features",
    "feature_blocks",
    "measure_activity",
]
