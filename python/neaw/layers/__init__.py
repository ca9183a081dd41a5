"""The winner-take-all layers."""

from neaw.layers.base import Gate, WTAModule
from neaw.layers.conv import WTAConv1d, WTAConv2d
from neaw.layers.points import WTALayer
from neaw.layers.updates import Rates, accumulate_changes, apply_changes

__all__ = ["Gate", "Rates", "WTAConv1d", "WTAConv2d", "WTALayer", "WTAModule", "accumulate_changes", "apply_changes"]
