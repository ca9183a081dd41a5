"""One origin and unit for a whole data set.

The initial weights lie in the unit ball, and training moves them only part of the way to the data. So clouds that keep
their own size, in millimetres or metres, are brought there together, which preserves the differences between them.
"""

import math

import torch
from torch import Tensor

from neaw.data import Preprocessing
from neaw.model.clouds import Clouds
from neaw.model.layout import Layout

SIZE_KEEPING_SCALINGS = ("centre", "none")
SAMPLE_POINTS = 1 << 20


def identity_frame(columns: int) -> Tensor:
    return torch.tensor([[0.0] * columns, [1.0] * columns], dtype=torch.float32)


def fit_frame(clouds: Clouds, preprocessing: Preprocessing) -> Tensor:
    """The frame in which the median cloud just fits the unit ball. Columns other than coordinates are left alone."""
    coordinates = Layout.of(clouds.columns, preprocessing.columns).coordinates
    stride = math.ceil(len(clouds) * clouds.points_per_cloud / SAMPLE_POINTS)
    sample = clouds.select(slice(None, None, stride)).read()[..., :coordinates].double()
    origin = sample.mean(1).median(0).values
    frame = identity_frame(clouds.columns).to(clouds.device)
    frame[0, :coordinates] = origin
    frame[1, :coordinates] = float((sample - origin).norm(dim=-1).amax(1).median()) or 1.0
    return frame
