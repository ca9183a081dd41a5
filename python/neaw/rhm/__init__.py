"""The Random Hierarchy Model, and the rules that learn it. See docs/rhm.md."""

from neaw.rhm.dataset import RHMDataset, train_test_split
from neaw.rhm.hierarchy import Hierarchy
from neaw.rhm.network import Network
from neaw.rhm.sensitivity import synonym_sensitivity
from neaw.rhm.settings import RULES, Settings
from neaw.rhm.shape import Shape
from neaw.rhm.trainer import Result, train

__all__ = [
    "RULES",
    "Hierarchy",
    "Network",
    "RHMDataset",
    "Result",
    "Settings",
    "Shape",
    "synonym_sensitivity",
    "train",
    "train_test_split",
]
