"""What all encoders share, and the paper's: a stack of winner-take-all layers, max-pooled over the points."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import cast

import torch
import torch.distributed as dist
from torch import Tensor, nn

import neaw_kernels as nk
from neaw.distributed import world_size
from neaw.layers import Gate, Rates, WTALayer, accumulate_changes, apply_changes
from neaw.settings import Settings

FRAMED_STEPS = 64
"""Framing copies the clouds, so it is done for this many steps at a time."""


class Encoder(nn.Module, ABC):
    """Winner-take-all layers that map clouds `[B, N, in_features]` to features `[B, out_features]`."""

    frame: Tensor | None
    """`[2, in_features]`: an origin and a unit. The layers see `(x - origin) / unit`."""

    def __init__(self, in_features: int, out_features: int, layers: Sequence[WTALayer]) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.register_buffer("frame", None)
        self.layers = nn.ModuleList(layers)

    @property
    def weights(self) -> list[Tensor]:
        return [layer.weight for layer in self._stack]

    @property
    def device(self) -> torch.device:
        return self.weights[0].device

    @abstractmethod
    def layer_outputs(self, x: Tensor, lengths: Tensor | None = None) -> list[nk.WTAOutput]:
        """Every layer's winners, counts and distances."""

    def firing(self, x: Tensor) -> Tensor:
        """`[B, K]`: whether each last-layer neuron responds to each cloud."""
        return self(x) > 0

    @abstractmethod
    def step(
        self,
        x: Tensor,
        lr: Rates,
        lengths: Tensor | None = None,
        synchronize: bool = False,
        group: "dist.ProcessGroup | None" = None,
        check_finite: bool = True,
    ) -> None:
        """One step of all layers; with `synchronize`, the ranks of `group` take it together."""

    def steps(self, data: Tensor, order: Tensor, batch_size: int, lr: Rates, check_finite: bool = True) -> None:
        """A step for each `batch_size` clouds of `data[order]`, on this process alone."""
        for batch in order.split(batch_size):
            self.step(data[batch], lr, check_finite=check_finite)

    @property
    def _stack(self) -> list[WTALayer]:
        return cast(list[WTALayer], list(self.layers))

    @property
    def _updated(self) -> list[Tensor]:
        return [layer.weight_to_update() for layer in self._stack]

    @property
    def _residuals(self) -> list[Tensor]:
        return [layer.residual for layer in self._stack]

    def _framed(self, x: Tensor) -> Tensor:
        return x if self.frame is None else (x - self.frame[0]) / self.frame[1]


class PointEncoder(Encoder):
    """Maps clouds `[B, N, in_features]` to features `[B, widths[-1]]`. Other arguments are those of `WTALayer`.

    The initial weights suit clouds in the unit ball. For others, set `frame`.
    """

    def __init__(
        self,
        in_features: int = 3,
        widths: Sequence[int] = Settings.widths,
        rule: str = "neaw",
        a: float = 1.0,
        b: float = 1.0,
        init: str = "linear",
        *,
        gate: Gate | None = None,
        synchronize: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        if len(widths) == 0:
            raise ValueError("widths is empty; the encoder needs at least one layer")
        layers = [
            WTALayer(inputs, neurons, rule, a, b, init, gate=gate, synchronize=synchronize, generator=generator)
            for inputs, neurons in pairwise([in_features, *widths])
        ]
        super().__init__(in_features, widths[-1], layers)
        self.synchronize = synchronize

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return nk.stack_encode(self._framed(x), self.weights, lengths)

    def layer_outputs(self, x: Tensor, lengths: Tensor | None = None) -> list[nk.WTAOutput]:
        outputs: list[nk.WTAOutput] = []
        for layer in self._stack:
            outputs.append(layer(outputs[-1] if outputs else self._framed(x), lengths))
        return outputs

    def learn(
        self,
        x: Tensor,
        lr: Rates,
        lengths: Tensor | None = None,
        group: "dist.ProcessGroup | None" = None,
        *,
        check_finite: bool = True,
    ) -> None:
        """One step of all layers, from one forward pass. `lr` may differ by layer; for `group` see `WTALayer`."""
        self.step(x, lr, lengths, self.synchronize and world_size(group) > 1, group, check_finite)

    def accumulate_grad(
        self,
        x: Tensor,
        lengths: Tensor | None = None,
        group: "dist.ProcessGroup | None" = None,
        *,
        scale: float | Tensor = 1.0,
        check_finite: bool = True,
    ) -> None:
        """Hand the step of `learn` to an optimiser; see `WTALayer.accumulate_grad`."""
        synchronize = self.synchronize and world_size(group) > 1
        changes = partial(self._changes, self._framed(x), lengths, check_finite)
        accumulate_changes(self._stack, changes, scale, synchronize, group, check_finite)

    def step(
        self,
        x: Tensor,
        lr: Rates,
        lengths: Tensor | None = None,
        synchronize: bool = False,
        group: "dist.ProcessGroup | None" = None,
        check_finite: bool = True,
    ) -> None:
        """`learn`, with the caller deciding whether the ranks take the step together."""
        x, rule = self._framed(x), self._shared_rule()
        if rule is None or synchronize:
            apply_changes(
                self._stack, lambda: self._changes(x, lengths, check_finite), lr, synchronize, group, check_finite
            )
        else:
            nk.stack_step(x, self._updated, lr, *rule, lengths, residuals=self._residuals, check_finite=check_finite)

    def steps(self, data: Tensor, order: Tensor, batch_size: int, lr: Rates, check_finite: bool = True) -> None:
        """In one call where possible."""
        rule = self._shared_rule()
        if rule is None:
            super().steps(data, order, batch_size, lr, check_finite)
            return
        update = (batch_size, self._updated, lr, *rule)
        if self.frame is None:
            nk.stack_steps(data, order, *update, residuals=self._residuals, check_finite=check_finite)
            return
        for block in order.split(batch_size * FRAMED_STEPS):
            x, in_turn = self._framed(data[block]), torch.arange(len(block), device=order.device)
            nk.stack_steps(x, in_turn, *update, residuals=self._residuals, check_finite=check_finite)

    def _shared_rule(self) -> tuple[str, float, float] | None:
        """The layers' `(rule, a, b)`, or None where a gate or a difference between layers rules out the stack ops."""
        rules = [(layer.rule, layer.a, layer.b) if layer.gate is None else None for layer in self._stack]
        return rules[0] if all(rule == rules[0] for rule in rules) else None

    def _changes(self, x: Tensor, lengths: Tensor | None, check_finite: bool) -> list[Tensor]:
        rule = self._shared_rule()
        if rule is not None:
            changes, _, clouds = nk.stack_delta(x, self.weights, *rule, lengths, check_finite=check_finite)
            return [*changes, clouds]
        changes = []
        out: Tensor | nk.WTAOutput = x
        for layer in self._stack:
            out, change, clouds = layer.delta(out, lengths, check_finite=check_finite)
            changes.append(change)
        return [*changes, clouds]
