"""The network that every rule trains, and its file."""

import json
import os
from collections.abc import Iterator

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from neaw.rhm.layers import ClusterLayer, Layer, LinearLayer, ReluLayer, WinnerLayer
from neaw.rhm.patches import Codes, DistinctPatches, cheapest
from neaw.storage import atomic_write
from neaw_kernels.checks import values

FORMAT, VERSION = "neaw-rhm", 1
_KINDS = {kind.__name__: kind for kind in (ReluLayer, WinnerLayer, ClusterLayer)}


class Network(nn.Module):
    """Layers on non-overlapping patches, then a linear read-out of all the last layer's positions."""

    symbols: Tensor
    """Each feature's input vector: one-hot, with mean 0 and variance 1."""

    def __init__(self, vocab: int, arity: int) -> None:
        super().__init__()
        self.arity = arity
        self.register_buffer("symbols", (torch.eye(vocab) * vocab - 1) / (vocab - 1) ** 0.5, persistent=False)
        self.layers = nn.ModuleList()
        self.readout: LinearLayer | None = None

    @property
    def hidden(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def add(self, layer: Layer) -> None:
        self.layers.append(layer.to(self.symbols.device))

    def inputs(self, codewords: Tensor) -> DistinctPatches:
        if codewords.ndim != 2 or codewords.is_floating_point() or codewords.shape[1] % self.arity ** len(self.layers):
            raise ValueError(f"codewords are {codewords.dtype} {list(codewords.shape)}; expected integers [P, s^L]")
        values.integers("codewords", codewords, 0, len(self.symbols) - 1)
        return DistinctPatches.of(Codes(self.symbols, codewords.to(self.symbols.device, torch.int64)), self.arity)

    def activations(self, codewords: Tensor) -> Iterator[Codes]:
        """Each layer's output, bottom first."""
        codes = None
        for layer in self.hidden:
            codes = layer.encode(self.inputs(codewords) if codes is None else DistinctPatches.of(codes, self.arity))
            yield codes

    def forward(self, codewords: Tensor) -> Tensor:
        """The objects' scores, `[P, n_c]`."""
        assert self.readout is not None
        *_, top = self.activations(codewords)
        return self.readout(cheapest(*top))

    def save(self, path: str | os.PathLike[str]) -> None:
        kinds = [type(layer).__name__ for layer in self.hidden]
        header = {"version": VERSION, "vocab": len(self.symbols), "arity": self.arity, "layers": kinds}
        tensors = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        with atomic_write(path) as temporary:
            save_file(tensors, temporary, {FORMAT: json.dumps(header)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Network":
        try:
            with safe_open(path, "pt") as file:
                header, names = json.loads((file.metadata() or {})[FORMAT]), file.keys()
                if header["version"] > VERSION:
                    raise ValueError(f"{path} has format version {header['version']}; upgrade neaw-kernels to read it")

                def tensors(owner: str) -> dict[str, Tensor]:
                    return {name.removeprefix(owner): file.get_tensor(name) for name in names if name.startswith(owner)}

                network = cls(header["vocab"], header["arity"])
                for number, kind in enumerate(header["layers"]):
                    network.add(_KINDS[kind](**tensors(f"layers.{number}.")))
                network.readout = LinearLayer(**tensors("readout."))
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise ValueError(f"{path} is damaged, or is no network from `neaw rhm train`: {error!r}") from error
        return network
