"""The winner-take-all layer for clouds of points."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor

import neaw_kernels as nk
from neaw.layers.base import Gate, WTAModule
from neaw.layers.updates import accumulate_changes, apply_changes


class WTALayer(WTAModule):
    """`out_features` neurons compete for each point; the nearest one wins, and outputs `relu(weight . x)`.

    `forward` never learns; `learn` does. Both take points `[B, N, D]`, a `OneHot`, or another layer's output.

    Args:
        rule: one of `neaw_kernels.RULE_NAMES`; `a` and `b` weigh NeAW's Hebbian and anti-Hebbian steps.
        init: "linear" draws as `nn.Linear` does; "equal-norm" then gives every neuron the same norm.
        gate: a function from `counts` to a gate, in place of NeAW's.
        synchronize: whether an update sums over the ranks when there is a process group.
        generator: the source of the initial weights; torch's global one by default.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        rule: str = "neaw",
        a: float = 1.0,
        b: float = 1.0,
        init: str = "linear",
        *,
        gate: Gate | None = None,
        synchronize: bool = True,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if in_features < 1 or out_features < 1:
            raise ValueError(f"in_features and out_features must be at least 1, not {in_features} and {out_features}")
        super().__init__((out_features, in_features), rule, a, b, init, gate, synchronize, generator, device, dtype)
        self.in_features, self.out_features = in_features, out_features

    def forward(self, x: Tensor | nk.OneHot | nk.WTAOutput, lengths: Tensor | None = None) -> nk.WTAOutput:
        return nk.wta(_as_input(x), self.weight, lengths)

    def learn(
        self,
        x: Tensor | nk.OneHot | nk.WTAOutput,
        lr: float | Tensor,
        lengths: Tensor | None = None,
        group: "dist.ProcessGroup | None" = None,
        *,
        check_finite: bool = True,
    ) -> nk.WTAOutput:
        """Take one step of the rule. Returns the outputs of the weights before the step, detached.

        In a process group (`group`, or else the default one) the step is the mean over all ranks' clouds, so every rank
        must call this, with an empty batch if it has no data.
        """
        x = _as_input(x)
        if self.gate is None and not self._synchronizes(group):
            return nk.wta_step(
                x,
                self.weight_to_update(),
                lr,
                self.rule,
                self.a,
                self.b,
                lengths,
                residual=self.residual,
                check_finite=check_finite,
            )
        return self._update(apply_changes, x, lr, lengths, group, check_finite)

    def accumulate_grad(
        self,
        x: Tensor | nk.OneHot | nk.WTAOutput,
        lengths: Tensor | None = None,
        group: "dist.ProcessGroup | None" = None,
        *,
        scale: float | Tensor = 1.0,
        check_finite: bool = True,
    ) -> nk.WTAOutput:
        """`learn`, with the step left to an optimiser: adds `-scale` times the mean change to `weight.grad`.

        So SGD at rate `lr` takes the step of `learn(x, lr)`. Calls add up, as those of `backward` do.
        """
        return self._update(accumulate_changes, x, scale, lengths, group, check_finite)

    @torch.no_grad()
    def delta(
        self, x: Tensor | nk.OneHot | nk.WTAOutput, lengths: Tensor | None = None, *, check_finite: bool = True
    ) -> tuple[nk.WTAOutput, Tensor, Tensor]:
        """The outputs, the rule's change summed over the clouds, and the number of non-empty clouds. Learns nothing."""
        x = _as_input(x)
        out = nk.wta(x, self.weight, lengths, check_finite=check_finite)
        gate = None if self.gate is None else self.gate(out.counts)
        change, clouds = nk.wta_delta(
            x, self.weight, out, self.rule, gate=gate, a=self.a, b=self.b, lengths=lengths, check_finite=check_finite
        )
        return out, change, clouds

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {super().extra_repr()}"

    def _update(
        self,
        use_changes: Callable[..., None],
        x: Tensor | nk.OneHot | nk.WTAOutput,
        factor: float | Tensor,
        lengths: Tensor | None,
        group: "dist.ProcessGroup | None",
        check_finite: bool,
    ) -> nk.WTAOutput:
        outputs = []

        def local_change() -> list[Tensor]:
            out, change, clouds = self.delta(x, lengths, check_finite=check_finite)
            outputs.append(out)
            return [change, clouds]

        use_changes([self], local_change, factor, self._synchronizes(group), group, check_finite)
        return outputs[0]


def _as_input(x: Tensor | nk.OneHot | nk.WTAOutput) -> Tensor | nk.OneHot:
    return x.code if isinstance(x, nk.WTAOutput) else x
