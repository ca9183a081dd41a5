"""What all winner-take-all layers hold: the neurons, their residual and their rule."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

import neaw_kernels as nk
from neaw.distributed import world_size
from neaw.settings import INITS

Gate = Callable[[Tensor], Tensor]
"""Maps `counts [B, K]` to a gate `[B, K]`, which replaces NeAW's."""


class WTAModule(nn.Module):
    """The base of the layers. `shape` is the weight's, neurons first; `WTALayer` describes the other arguments."""

    residual: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        rule: str,
        a: float,
        b: float,
        init: str,
        gate: Gate | None,
        synchronize: bool,
        generator: torch.Generator | None,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        if init not in INITS:
            raise ValueError(f"unknown init {init!r}; choose from {', '.join(INITS)}")
        self.rule, self.a, self.b = nk.resolve_rule(rule, a, b)
        if gate is not None and not callable(gate):
            raise TypeError(f"gate is of type {type(gate).__name__}; expected a function from counts to a gate")
        if gate is not None and rule != "neaw":
            raise ValueError(f"a gate replaces that of the rule 'neaw', and cannot be used with {rule!r}")
        self.init, self.gate, self.synchronize = init, gate, synchronize
        self.weight = nn.Parameter(torch.empty(tuple(shape), device=device, dtype=dtype))
        # What rounding took from earlier steps. A step is about 1e-5 of a weight, and small ones would be lost.
        self.register_buffer("residual", torch.empty_like(self.weight))
        self.reset_parameters(generator)

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        bound = self.weight.shape[1:].numel() ** -0.5
        self.weight.uniform_(-bound, bound, generator=generator)
        if self.init == "equal-norm":
            # 1/3 is the mean squared norm of the draw above, at any width.
            self.weight.copy_(nn.functional.normalize(self.weight.flatten(1), dim=1).view_as(self.weight) * 3**-0.5)
        self.residual.zero_()

    def weight_to_update(self) -> Tensor:
        """`weight`, unless that is computed anew for each call: a step would then be lost without a word."""
        if "weight" not in self._parameters:
            raise ValueError(
                "weight is computed from other tensors, as under a parametrization or pruning, so a rule cannot update "
                "it; constrain it in place after each step"
            )
        return self.weight

    def extra_repr(self) -> str:
        return f"rule={self.rule!r}, a={self.a}, b={self.b}"

    def _synchronizes(self, group: "dist.ProcessGroup | None") -> bool:
        if group is not None and not isinstance(group, dist.ProcessGroup):  # as a rate given to accumulate_grad is
            raise TypeError(f"group is of type {type(group).__name__}; expected a process group or None")
        return self.synchronize and world_size(group) > 1

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # Weights from elsewhere come without a residual; torch hands this method a copy of the caller's dict.
        if prefix + "weight" in state_dict:
            state_dict.setdefault(prefix + "residual", torch.zeros_like(state_dict[prefix + "weight"]))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
