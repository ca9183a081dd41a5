"""The encoder of the preset `best`: winner-take-all layers side by side, on descriptors of the points."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

import neaw_kernels as nk
from neaw.distributed import sum_over_ranks
from neaw.layers import Gate, Rates, WTALayer
from neaw.model.descriptors import describe, descriptor_size
from neaw.model.encoder import Encoder
from neaw.model.layout import Layout
from neaw.settings import Settings
from neaw_kernels.checks import arguments, values

CACHED_POINTS = 1 << 13
"""A CPU encodes about this many points at a time, so that their descriptors stay in its cache."""

# Model files do not store these two, so a change needs a new file version.
CLOSENESS_RATE = 2.0
RESIDUAL_PRIOR = 1 / 256
"""A mean residual also counts this share of the cloud as lying on the prototype, which damps those of few points."""


class FeatureBlock(NamedTuple):
    """Consecutive features that one read-out takes from one layer."""

    layer: int
    axes: str
    readout: str
    size: int


class PrototypeEncoder(Encoder):
    """Maps clouds `[B, N, in_features]` to detached features `[B, out_features]`.

    For each of `settings.axes` there is a layer for each of `settings.widths`, read out as `settings.readouts` says.
    With `init="data"` the weights are 0 until `draw` is called, as `EncoderTrainer` does.
    """

    def __init__(
        self,
        in_features: int,
        settings: Settings,
        layout: Layout,
        *,
        gate: Gate | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        if layout.coordinates < 2:
            raise ValueError(f"the preset 'best' needs points with 2 or 3 coordinates, not {layout.coordinates}")
        size, drawn = descriptor_size(in_features, layout, len(settings.radii)), settings.init == "data"
        rule = (settings.rule, settings.a, settings.b, "linear" if drawn else settings.init)
        plan = [
            (axes, width, names.split("+"))
            for axes in settings.axes
            for width, names in zip(settings.widths, settings.readouts, strict=True)
        ]
        layers = [WTALayer(size, width, *rule, gate=gate, generator=generator) for _, width, _ in plan]
        blocks = [
            FeatureBlock(layer, axes, name, width * (size if name == "residuals" else 1))
            for layer, (axes, width, names) in enumerate(plan)
            for name in names
        ]
        super().__init__(in_features, sum(block.size for block in blocks), layers)
        self.layout, self.radii, self.axes, self.feature_blocks = layout, settings.radii, settings.axes, blocks
        if drawn:
            for weight in self.weights:
                weight.detach().zero_()

    @torch.no_grad()
    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if x.ndim == 2:
            return self(x[None], lengths)[0]
        x = self._checked(x, lengths)
        at_once = max(1, CACHED_POINTS // max(1, x.shape[1]) if x.is_cpu else len(x))
        features = x.new_empty(len(x), self.out_features)
        for start in range(0, len(x) if x.shape[1] else 0, at_once):
            part = slice(start, start + at_once)
            sizes = None if lengths is None else lengths[part]
            inputs = self._inputs(x[part], sizes)
            results = [(layer(descriptors, sizes), descriptors, layer.weight) for layer, descriptors in inputs]
            read = [_read_out(block.readout, *results[block.layer]) for block in self.feature_blocks]
            torch.cat(read, 1, out=features[part])
        return features if x.shape[1] else features.zero_()

    @torch.no_grad()
    def layer_outputs(self, x: Tensor, lengths: Tensor | None = None) -> list[nk.WTAOutput]:
        if x.ndim == 2:
            return [nk.WTAOutput(*(part[0] for part in out)) for out in self.layer_outputs(x[None], lengths)]
        return [layer(descriptors, lengths) for layer, descriptors in self._inputs(self._checked(x, lengths), lengths)]

    def firing(self, x: Tensor) -> Tensor:
        return self.layer_outputs(x)[-1].counts > 0

    @torch.no_grad()
    def draw(self, blocks: Iterable[Tensor], generator: torch.Generator) -> None:
        """Set every neuron to the descriptor of a random point of the clouds, which come in blocks `[B, N, D]`."""
        pools: list[list[Tensor]] = [[] for _ in self.layers]
        for x in blocks:
            for pool, (layer, descriptors) in zip(pools, self._inputs(self._checked(x, None), None), strict=True):
                pool.append(
                    _some_rows(descriptors.flatten(0, 1), min(layer.out_features, x.shape[:2].numel()), generator)
                )
        for pool, weight in zip(pools, self._updated, strict=True):
            weight.copy_(_some_rows(torch.cat(pool), len(weight), generator))

    @torch.no_grad()
    def step(
        self,
        x: Tensor,
        lr: Rates,
        lengths: Tensor | None = None,
        synchronize: bool = False,
        group: "dist.ProcessGroup | None" = None,
        check_finite: bool = True,
    ) -> None:
        """One step of every layer, with each neuron's change divided by its share of the wins, or by `1 / K` if larger.

        So `kmeans` takes a neuron at most `lr` of the way to the mean of its points, however many it won. `lr` is one
        rate, or one for each layer of one set of axes.
        """
        sums = []
        for layer, descriptors in self._inputs(self._checked(x, lengths), lengths):
            out, change, clouds = layer.delta(descriptors, lengths, check_finite=check_finite)
            sums += [change, (out.counts / out.counts.sum(1, keepdim=True).clamp(min=1)).sum(0)]
        *sums, clouds = sum_over_ranks([*sums, clouds], group) if synchronize else [*sums, clouds]
        changes = [
            change / (shares / clouds.clamp(min=1)).clamp(min=1 / len(shares))[:, None]
            for change, shares in zip(sums[::2], sums[1::2], strict=True)
        ]
        rates = torch.as_tensor(lr, dtype=torch.float64)
        rates = rates.repeat(len(self.axes)) if rates.numel() > 1 else rates
        nk.apply_delta(self._updated, changes, clouds, rates, residuals=self._residuals, check_finite=check_finite)

    def _checked(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """`x` in the frame and the weights' dtype, with its padding set to 0."""
        if x.ndim != 3 or x.shape[2] != self.in_features:
            raise ValueError(f"x has shape {list(x.shape)}; expected [B, N, {self.in_features}]")
        points = arguments.points(x, None, lengths, [self.weights[0].new_empty(1, self.in_features)])
        values.inputs(points, [])
        x = self._framed(points.x).to(self.weights[0].dtype)
        return x if lengths is None else torch.where(points.real()[..., None], x, 0)

    def _inputs(self, x: Tensor, lengths: Tensor | None) -> list[tuple[WTALayer, Tensor]]:
        descriptors = describe(x, lengths, self.layout, self.radii, self.axes)
        each = len(self.layers) // len(self.axes)
        return [(layer, descriptors[number // each]) for number, layer in enumerate(self._stack)]


def _read_out(readout: str, out: nk.WTAOutput, descriptors: Tensor, weight: Tensor) -> Tensor:
    if readout == "distances":
        return (out.nearest_dist * -CLOSENESS_RATE).exp_()
    counts = out.counts.to(weight.dtype)
    points = counts.sum(1, keepdim=True).clamp(min=1)
    if readout == "counts":
        return (counts / points).sqrt_()
    # A product, as scattered sums differ from run to run on a GPU. Row 0 takes the padding, whose winner is -1.
    won = descriptors.new_zeros(len(counts), 1 + len(weight), descriptors.shape[1])
    with torch.autocast(weight.device.type, enabled=False):
        sums = won.scatter_(1, out.winner[:, None] + 1, 1)[:, 1:] @ descriptors
    return ((sums - counts[..., None] * weight) / (counts + RESIDUAL_PRIOR * points)[..., None]).flatten(1)


def _some_rows(rows: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Random rows, of which none repeats unless there are too few."""
    return rows[torch.randperm(len(rows), generator=generator)[torch.arange(count) % len(rows)]]
