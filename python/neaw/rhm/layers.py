"""The layers of the one-dimensional network: each maps a patch of `s` neighbouring positions to one position."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

import neaw_kernels as nk
from neaw.rhm.hierarchy import tuple_ids
from neaw.rhm.patches import Codes, DistinctPatches, Patches, cheapest

_CHUNK = 16384  # patches at a time, so that a gathered copy of the input stays small


class Layer(nn.Module):
    """Rules write to a layer's tensors themselves, so these are buffers.

    Once `mean` and `scale` are set, the next layer receives the activations standardised with them.
    """

    weight: Tensor
    bias: Tensor | None
    mean: Tensor | None
    scale: Tensor | None

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, mean: Tensor | None = None, scale: Tensor | None = None
    ) -> None:
        super().__init__()
        for name, tensor in {"weight": weight, "bias": bias, "mean": mean, "scale": scale}.items():
            self.register_buffer(name, tensor)

    @property
    def learned(self) -> list[Tensor]:
        return [self.weight] if self.bias is None else [self.weight, self.bias]

    def forward(self, patches: Patches) -> Tensor:
        raise NotImplementedError

    def encode(self, inputs: DistinctPatches) -> Codes:
        table = None
        for start in range(0, max(len(inputs.slots), 1), _CHUNK):
            part = self(cheapest(inputs.table, inputs.slots[start : start + _CHUNK]))
            table = part.new_empty(len(inputs.slots), part.shape[1]) if table is None else table
            table[start : start + _CHUNK] = part
        assert table is not None
        if self.mean is not None and self.scale is not None:
            table.sub_(self.mean).div_(self.scale)
        return Codes(table, inputs.index)

    def freeze(self, inputs: DistinctPatches) -> Codes:
        """Standardise the layer's output over the training set `inputs`, and return that output."""
        codes = self.encode(inputs)
        self.mean, self.scale = standardize_(codes)
        return codes


def standardize_(codes: Codes) -> tuple[Tensor, Tensor]:
    """Subtract each channel's mean and divide by one overall deviation, in place. Returns the two."""
    table = codes.table
    shares = torch.bincount(codes.index.reshape(-1), minlength=len(table)).to(table.dtype) / codes.index.numel()
    mean = shares @ table
    squares = torch.linalg.vector_norm(table.sub_(mean), dim=1).square_()
    deviation = (shares @ squares / table.shape[1]).sqrt()
    scale = torch.where(deviation > 0, deviation, 1)
    table.div_(scale)
    return mean, scale


class LinearLayer(Layer):
    """`weight` is `[s, C_in, C_out]`."""

    @classmethod
    def random(cls, shape: Sequence[int], generator: torch.Generator, bias: bool = False) -> "LinearLayer":
        weight = torch.randn(shape, generator=generator) / (shape[0] * shape[1]) ** 0.5
        return cls(weight, torch.zeros(shape[2]) if bias else None)

    def forward(self, patches: Patches) -> Tensor:
        return patches.project(self.weight, self.bias)


class ReluLayer(LinearLayer):
    def forward(self, patches: Patches) -> Tensor:
        return patches.project(self.weight, self.bias).relu_()


class WinnerLayer(Layer):
    """A winner-take-all layer, with `weight [K, s * C_in]`: only the nearest neuron responds."""

    def forward(self, patches: Patches) -> Tensor:
        out = nk.wta(patches.dense(), self.weight)
        return out.value.new_zeros(len(out.value), len(self.weight)).scatter_(
            1, out.winner[:, None], out.value[:, None]
        )


class ClusterLayer(Layer):
    """Names the cluster of a patch of symbols. `weight [K, ..., K, K_out]` holds each patch's one-hot code."""

    def forward(self, patches: Patches) -> Tensor:
        symbols = len(self.weight)
        ids = tuple_ids(patches.dense().unflatten(1, (-1, symbols)).argmax(2), symbols)
        return self.weight.flatten(0, -2)[ids]
