"""Forward and backward passes through consecutive layers, written out so that a rule can change the way back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from neaw.rhm.layers import Layer, ReluLayer
from neaw.rhm.patches import DensePatches, DistinctPatches, Patches, TablePatches


class Trace(NamedTuple):
    """One layer's part of a forward pass."""

    layer: Layer
    patches: Patches
    z: Tensor
    """`[B * T, C]`, sample after sample; with `rows`, one row for each distinct patch."""
    rows: Tensor | None
    """`[B, T]`"""
    positions: int
    by_position: bool = False
    """Whether `z` runs position after position instead: what the losses read, where no layer follows."""

    def by_sample(self, like_z: Tensor) -> Tensor:
        """A view `[B, T, C]`."""
        if self.by_position:
            return like_z.view(self.positions, -1, like_z.shape[1]).transpose(0, 1)
        return like_z.view(-1, self.positions, like_z.shape[1])

    def masked(self, signal: Tensor) -> Tensor:
        """`signal`, shaped like `z` or `by_sample(z)`, times the derivative of the layer's non-linearity."""
        if not isinstance(self.layer, ReluLayer):
            return signal
        if signal.ndim == 3:
            signal = (signal.transpose(0, 1) if self.by_position else signal).flatten(0, 1)
        return torch.ops.aten.threshold_backward.default(signal, self.z, 0)

    def gradients(self, delta: Tensor) -> list[Tensor]:
        """Those of `layer.learned`, given the one at the layer's pre-activations."""
        weight = self.patches.weight_gradient(delta, self.layer.weight)
        return [weight] if self.layer.bias is None else [weight, delta.sum(0)]


class Stack:
    """Where `inputs` has at most `table_limit` distinct patches, the first layer runs on those alone."""

    def __init__(self, layers: Sequence[Layer], inputs: DistinctPatches, table_limit: int) -> None:
        self.layers, self.inputs = layers, inputs
        few = len(inputs.slots) <= table_limit
        self._distinct = DensePatches(TablePatches(inputs.table, inputs.slots).dense()) if few else None

    def forward(self, samples: Tensor) -> list[Trace]:
        numbers, first = self.inputs.index.index_select(0, samples), self.layers[0]
        if self._distinct is not None:
            traces = [Trace(first, self._distinct, first.forward(self._distinct), numbers, numbers.shape[1])]
        else:
            alone = len(self.layers) == 1
            patches = self.inputs.select((numbers.T if alone else numbers).flatten())
            traces = [Trace(first, patches, first.forward(patches), None, numbers.shape[1], by_position=alone)]
        for layer in self.layers[1:]:
            traces.append(feed(layer, traces[-1]))
        return traces


def feed(layer: Layer, below: Trace) -> Trace:
    arity, channels, _ = layer.weight.shape
    if below.rows is None:
        patches: Patches = DensePatches(below.z.view(-1, arity * channels))
    else:
        patches = TablePatches(below.z, below.rows.view(-1, arity))
    return Trace(layer, patches, layer.forward(patches), None, below.positions // arity)


Relay = Callable[[int, Tensor], Tensor]
"""From a layer's number and the signal that reaches it from above, what it passes down."""


def backward(traces: list[Trace], signal: Tensor, feedback: list[Tensor], relay: Relay | None = None) -> list[Tensor]:
    """Each layer's delta, from the `signal` at the top layer's output. `feedback` stands in for the weights.

    A layer's own delta always has its mask. Without a `relay`, so has what it passes down.
    """
    deltas = []
    for number in reversed(range(len(traces))):
        deltas.append(traces[number].masked(signal))
        if number:
            passed = deltas[-1] if relay is None else relay(number, signal)
            signal = traces[number].patches.input_gradient(passed, feedback[number])
    return deltas[::-1]


def gradients(traces: list[Trace], deltas: list[Tensor]) -> list[Tensor]:
    return [gradient for trace, delta in zip(traces, deltas, strict=True) for gradient in trace.gradients(delta)]
