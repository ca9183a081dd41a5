"""Adam on gradients that the caller supplies."""

import math

import torch
from torch import Tensor


def cosine(step: int, steps: int) -> float:
    """A factor that falls from 1 to 0 over `steps`."""
    return (1 + math.cos(math.pi * step / steps)) / 2


def adam_step(
    tensors: list[Tensor], gradients: list[Tensor], means: list[Tensor], squares: list[Tensor], step: Tensor, lr: float
) -> None:
    """torch's fused kernel, called directly: `torch.optim.Adam.step` takes as long as a small layer's whole update.

    `step` counts from 1. The kernel ignores strides, so all tensors must be contiguous.
    """
    torch._fused_adam_(
        tensors,
        gradients,
        means,
        squares,
        [],
        [step] * len(tensors),
        lr=lr,
        beta1=0.9,
        beta2=0.999,
        weight_decay=0.0,
        eps=1e-8,
        amsgrad=False,
        maximize=False,
    )


class Adam:
    """`adam_step` with its moments and step count."""

    def __init__(self, tensors: list[Tensor], lr: float) -> None:
        self.tensors, self.lr = tensors, lr
        self._means, self._squares = ([torch.zeros_like(tensor) for tensor in tensors] for _ in range(2))
        self._steps = torch.zeros((), dtype=torch.float32, device=tensors[0].device if tensors else None)

    def step(self, gradients: list[Tensor], factor: float = 1.0) -> None:
        if not self.tensors:
            return
        gradients = [gradient.contiguous() for gradient in gradients]
        adam_step(self.tensors, gradients, self._means, self._squares, self._steps.add_(1), self.lr * factor)
