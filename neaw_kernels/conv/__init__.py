"""The WTA ops on the patches of images and signals, a block at a time. `neaw.WTAConv1d` and `2d` are their users."""

from neaw_kernels.conv.functional import conv_delta, conv_wta
from neaw_kernels.conv.geometry import PADDING_MODES, Geometry

__all__ = ["PADDING_MODES", "Geometry", "conv_delta", "conv_wta"]
