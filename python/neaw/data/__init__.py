"""Point clouds from files, arrays and built-in sets, brought to one size and scale. Nothing here imports torch."""

from neaw.data.dataset import UNLABELLED, CloudDataset, Split
from neaw.data.layouts.mnist import image_to_cloud
from neaw.data.loading import find_files, load_dataset, load_files
from neaw.data.prepare import prepare_clouds, resolve_preprocessing
from neaw.data.preprocessing import Preprocessing

__all__ = [
    "UNLABELLED",
    "CloudDataset",
    "Preprocessing",
    "Split",
    "find_files",
    "image_to_cloud",
    "load_dataset",
    "load_files",
    "prepare_clouds",
    "resolve_preprocessing",
]
