"""Adam on gradients that the caller supplies."""

import math

import torch
from torch import Tensor


def cosine(step: int, steps: int) -> float:
    """A factor that falls from 1 to 0 over `steps`."""
    return (1 + math.cos(math.pi * step / steps)) / 2


class Adam:
    """torch's fused kernel, called directly: `torch.optim.Adam.step` takes as long as a small layer's whole update."""

    def __init__(self, tensors: list[Tensor], lr: float) -> None:
        self.tensors, self.lr = tensors, lr
        self._means, self._squares = ([torch.zeros_like(tensor) for tensor in tensors] for _ in range(2))
        self._steps = torch.zeros((), dtype=torch.float32, device=tensors[0].device if tensors else None)

    def step(self, gradients: list[Tensor], factor: float = 1.0) -> None:
        if not self.tensors:
            return
        torch._fused_adam_(
            self.tensors,
            [gradient.contiguous() for gradient in gradients],  # the kernel ignores strides
            self._means,
            self._squares,
            [],
            [self._steps.add_(1)] * len(self.tensors),
            lr=self.lr * factor,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
