"""Point clouds from files, arrays and built-in sets, brought to one size and scale. Nothing here imports torch."""

from neaw.data.dataset import CloudDataset, Split
from neaw.data.loading import load_dataset
from neaw.data.prepare import prepare_clouds, resolve_preprocessing
from neaw.data.preprocessing import Preprocessing

__all__ = ["CloudDataset", "Preprocessing", "Split", "load_dataset", "prepare_clouds", "resolve_preprocessing"]
