"""The Random Hierarchy Model, and the rules that learn it. See docs/rhm.md."""

import importlib
from typing import TYPE_CHECKING, Any

from neaw.rhm.settings import RULES, Settings
from neaw.rhm.shape import Shape

if TYPE_CHECKING:
    from neaw.rhm.dataset import RHMDataset, train_test_split
    from neaw.rhm.hierarchy import Hierarchy
    from neaw.rhm.network import Network
    from neaw.rhm.sensitivity import synonym_sensitivity
    from neaw.rhm.trainer import train

__all__ = [
    "RULES",
    "Hierarchy",
    "Network",
    "RHMDataset",
    "Settings",
    "Shape",
    "synonym_sensitivity",
    "train",
    "train_test_split",
]

# These need torch, which the command line must start without.
_LAZY = {
    "Hierarchy": "hierarchy",
    "Network": "network",
    "RHMDataset": "dataset",
    "synonym_sensitivity": "sensitivity",
    "train": "trainer",
    "train_test_split": "dataset",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
