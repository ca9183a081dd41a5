"""The winner-take-all layer."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

import neaw_kernels as nk
from neaw.distributed import sum_or_fail, sum_over_ranks, world_size
from neaw.settings import INITS

Gate = Callable[[Tensor], Tensor]
"""Maps `counts [B, K]` to a gate `[B, K]`, which replaces NeAW's."""

Rates = float | Tensor | Sequence[float]


class WTALayer(nn.Module):
    """`out_features` neurons compete for each point; the nearest one wins, and outputs `relu(weight . x)`.

    `forward` never learns; `learn` does. Both take points `[B, N, D]`, a `OneHot`, or another layer's output.

    Args:
        rule: one of `neaw_kernels.RULE_NAMES`; `a` and `b` weigh NeAW's Hebbian and anti-Hebbian steps.
        init: "linear" draws as `nn.Linear` does; "equal-norm" then gives every neuron the same norm.
        gate: a function from `counts` to a gate, in place of NeAW's.
        synchronize: whether `learn` sums over the ranks when there is a process group.
        generator: the source of the initial weights; torch's global one by default.
    """

    residual: Tensor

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
        super().__init__()
        if in_features < 1 or out_features < 1:
            raise ValueError(f"in_features and out_features must be at least 1, not {in_features} and {out_features}")
        if init not in INITS:
            raise ValueError(f"unknown init {init!r}; choose from {', '.join(INITS)}")
        self.rule, self.a, self.b = nk.resolve_rule(rule, a, b)
        if gate is not None and rule != "neaw":
            raise ValueError(f"a gate replaces that of the rule 'neaw', and cannot be used with {rule!r}")
        self.in_features, self.out_features = in_features, out_features
        self.init, self.gate, self.synchronize = init, gate, synchronize
        self.weight = nn.Parameter(torch.empty(out_features, in_features, device=device, dtype=dtype))
        # What rounding took from earlier steps. A step is about 1e-5 of a weight, and small ones would be lost.
        self.register_buffer("residual", torch.empty_like(self.weight))
        self.reset_parameters(generator)

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        bound = self.in_features**-0.5
        self.weight.uniform_(-bound, bound, generator=generator)
        if self.init == "equal-norm":
            # 1/3 is the mean squared norm of the draw above, at any width.
            self.weight.copy_(nn.functional.normalize(self.weight, dim=1) * 3**-0.5)
        self.residual.zero_()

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
        synchronize = self.synchronize and world_size(group) > 1
        if self.gate is None and not synchronize:
            return nk.wta_step(
                x,
                self.weight,
                lr,
                self.rule,
                self.a,
                self.b,
                lengths,
                residual=self.residual,
                check_finite=check_finite,
            )

        outputs = []

        def local_change() -> list[Tensor]:
            out, change, clouds = self.delta(x, lengths, check_finite=check_finite)
            outputs.append(out)
            return [change, clouds]

        apply_changes([self], local_change, lr, synchronize, group, check_finite)
        return outputs[0]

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
        return f"{self.in_features}, {self.out_features}, rule={self.rule!r}, a={self.a}, b={self.b}"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # Weights from elsewhere come without a residual; torch hands this method a copy of the caller's dict.
        if prefix + "weight" in state_dict:
            state_dict.setdefault(prefix + "residual", torch.zeros_like(state_dict[prefix + "weight"]))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def apply_changes(
    layers: Sequence[WTALayer],
    local_changes: Callable[[], list[Tensor]],
    lr: Rates,
    synchronize: bool,
    group: "dist.ProcessGroup | None",
    check_finite: bool,
) -> None:
    """Update all `layers` or none. `local_changes` returns each layer's summed change, then the number of clouds."""
    weights: list[Tensor] = [layer.weight for layer in layers]
    if not synchronize:
        *changes, clouds = local_changes()
    elif check_finite:
        *changes, clouds = sum_or_fail(local_changes, [*weights, weights[0].new_zeros((), dtype=torch.int64)], group)
    else:
        *changes, clouds = sum_over_ranks(local_changes(), group)
    residuals = [layer.residual for layer in layers]
    nk.apply_delta(weights, changes, clouds, lr, residuals=residuals, check_finite=check_finite)


def _as_input(x: Tensor | nk.OneHot | nk.WTAOutput) -> Tensor | nk.OneHot:
    return x.code if isinstance(x, nk.WTAOutput) else x
