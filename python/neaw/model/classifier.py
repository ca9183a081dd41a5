"""The supervised head that reads the encoder's features."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from neaw.settings import Settings


class Classifier(nn.Module):
    """Linear layers with LayerNorm and ReLU between them. Maps features `[B, in_features]` to logits `[B, classes]`."""

    feature_scale: Tensor
    """Multiplies the input. The paper's features are near 0.003, and unscaled they drown in the first layer's bias."""
    feature_mean: Tensor | None
    """With `scaling="standard"`, it is taken from the input first, and both have an entry for each feature."""

    def __init__(
        self,
        in_features: int,
        classes: int,
        hidden: Sequence[int] = Settings.hidden,
        *,
        scaling: str = Settings.classifier_scaling,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.classes = in_features, classes
        self.register_buffer("feature_scale", torch.ones(in_features if scaling == "standard" else ()))
        self.register_buffer("feature_mean", torch.zeros(in_features) if scaling == "standard" else None)
        linears = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise([in_features, *hidden, classes])]
        for linear in linears:
            # nn.Linear's own distribution, which cannot be given a generator.
            bound = linear.in_features**-0.5
            for parameter in linear.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
        self.layers = nn.Sequential()
        for linear in linears[:-1]:
            self.layers.extend([linear, nn.LayerNorm(linear.out_features), nn.ReLU()])
        self.layers.append(linears[-1])

    def forward(self, features: Tensor) -> Tensor:
        if self.feature_mean is not None:
            features = features - self.feature_mean
        return self.layers(features * self.feature_scale)
