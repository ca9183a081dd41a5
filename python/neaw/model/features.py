"""Passes of a frozen encoder over a data set: its features, and how evenly its neurons are used."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from neaw.model.clouds import Points, as_clouds
from neaw.model.encoder import Encoder


@torch.no_grad()
def feature_blocks(encoder: Encoder, points: Points) -> Iterator[Tensor]:
    """The features of prepared clouds `[M, N, D]`, in order, a block at a time."""
    for block in as_clouds(points, encoder.device).blocks():
        yield encoder(block)


def extract_features(encoder: Encoder, points: Points) -> Tensor:
    """The features `[M, K]` of prepared clouds, on the encoder's device."""
    features = torch.empty(len(points), encoder.out_features, device=encoder.device)
    start = 0
    for block in feature_blocks(encoder, points):
        features[start : start + len(block)] = block
        start += len(block)
    return features


@dataclass(frozen=True)
class Activity:
    """One layer's wins over a data set."""

    wins: Tensor
    """`[K]`: the points that each neuron won."""
    firing_wins: Tensor
    """`[K]`: those of them with an output above 0."""

    @property
    def shares(self) -> Tensor:
        return _shares(self.wins)

    @property
    def variance(self) -> float:
        """`1 - sum(shares^2)`: 0 if one neuron wins every point, near 1 if many share them."""
        return _variance(self.wins)

    @property
    def firing_variance(self) -> float:
        return _variance(self.firing_wins)

    @property
    def live_neurons(self) -> int:
        return int(self.wins.count_nonzero())


@torch.no_grad()
def measure_activity(encoder: Encoder, points: Points) -> list[Activity]:
    """Each layer's activity over prepared clouds `[M, N, D]`."""
    totals = [weight.new_zeros(2, len(weight), dtype=torch.int64) for weight in encoder.weights]
    for block in as_clouds(points, encoder.device).blocks():
        for (wins, firing_wins), out in zip(totals, encoder.layer_outputs(block), strict=True):
            wins += out.counts.sum(0)
            firing_wins += torch.zeros_like(out.counts).scatter_add_(1, out.winner, (out.value > 0).long()).sum(0)
    return [Activity(*total.cpu()) for total in totals]


def _shares(wins: Tensor) -> Tensor:
    return wins.double() / wins.sum().clamp(min=1)


def _variance(wins: Tensor) -> float:
    return float(1 - _shares(wins).square().sum()) if wins.any() else 0.0
