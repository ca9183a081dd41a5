"""Looking into a trained model: how its neurons are used, and how well its features tell the classes apart."""

from neaw.analysis.features import (
    KnockOut,
    class_activity,
    class_dissimilarity,
    confusion_matrix,
    knock_out,
    principal_components,
    tsne,
)
from neaw.model.features import Activity, extract_features, measure_activity

__all__ = [
    "Activity",
    "KnockOut",
    "class_activity",
    "class_dissimilarity",
    "confusion_matrix",
    "extract_features",
    "knock_out",
    "measure_activity",
    "principal_components",
    "tsne",
]
