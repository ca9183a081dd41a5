"""What a rule works with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from neaw.rhm.dataset import RHMDataset
from neaw.rhm.layers import Layer, ReluLayer
from neaw.rhm.network import Network
from neaw.rhm.patches import DistinctPatches
from neaw.rhm.ranks import Ranks
from neaw.rhm.settings import Settings


@dataclass
class Run:
    settings: Settings
    """Resolved."""
    train: RHMDataset
    test: RHMDataset
    network: Network
    generator: torch.Generator
    ranks: Ranks
    observer: Callable[["Run"], None] | None = None
    """Called after every step."""
    step: int = 0
    switch_step: int | None = None
    """Where pretraining by backprop ended."""

    @property
    def device(self) -> torch.device:
        return self.network.symbols.device

    @property
    def depth(self) -> int:
        assert self.settings.depth is not None
        return self.settings.depth

    def stepped(self) -> None:
        self.step += 1
        if self.observer is not None:
            self.observer(self)

    def add_relu_layers(self, bias: bool = False) -> list[Layer]:
        """Give the network all its layers, at random."""
        inputs = self.settings.vocab
        for layer in range(self.depth):
            outputs = self.settings.at("channels", layer)
            self.network.add(ReluLayer.random((self.settings.arity, inputs, outputs), self.generator, bias))
            inputs = outputs
        return self.network.hidden

    def layer_by_layer(self, standardize: bool = True) -> Iterator[tuple[int, DistinctPatches]]:
        """Each layer's number and its input on the training set. The caller trains the layer, which is then frozen."""
        inputs = self.network.inputs(self.train.codewords)
        for number in range(self.depth):
            yield number, inputs
            if number + 1 < self.depth:
                layer = self.network.hidden[number]
                codes = layer.freeze(inputs) if standardize else layer.encode(inputs)
                inputs = DistinctPatches.of(codes, self.settings.arity)

    def balanced_batches(self, layer: int = 0) -> tuple[Tensor, Iterator[Tensor]]:
        """The objects of a batch, one object after another, and the batches' sample numbers."""
        objects = self.train.present_objects.repeat_interleave(self.settings.at("per_class", layer))
        batches = self.train.batches(objects, self.generator)
        device = self.device
        return objects.to(device), (samples.to(device) for samples in batches)

    def random_patches(self, inputs: DistinctPatches, count: int) -> Tensor:
        """The numbers of `count` patches, from any sample and position."""
        return inputs.index.take(
            torch.randint(inputs.index.numel(), (count,), generator=self.generator).to(self.device)
        )
