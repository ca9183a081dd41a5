"""Layers, models, data and trainers that learn without backpropagation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neaw.estimator import NeAWClassifier
    from neaw.layers import WTAConv1d, WTAConv2d, WTALayer
    from neaw.model.encoder import PointEncoder
    from neaw.model.point_model import PointModel, load
    from neaw.settings import Settings

__all__ = ["NeAWClassifier", "PointEncoder", "PointModel", "Settings", "WTAConv1d", "WTAConv2d", "WTALayer", "load"]

# Imported on first use, so that the command line and the data loaders start without torch.
_MODULE_OF = {
    "NeAWClassifier": "neaw.estimator",
    "PointEncoder": "neaw.model.encoder",
    "PointModel": "neaw.model.point_model",
    "Settings": "neaw.settings",
    "WTAConv1d": "neaw.layers",
    "WTAConv2d": "neaw.layers",
    "WTALayer": "neaw.layers",
    "load": "neaw.model.point_model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
