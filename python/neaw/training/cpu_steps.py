"""The classifier's training steps on the CPU, many in one native call (csrc/classifier)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from neaw.training.backprop import FlatAdam
from neaw_kernels import native

LARGEST_BATCH = 512
"""Beyond it the activations leave the cache, and PyTorch's blocked products are faster."""


def runs_natively(parameters: Tensor, batch_size: int = 1) -> bool:
    return parameters.is_cpu and parameters.dtype in (torch.float32, torch.float64) and batch_size <= LARGEST_BATCH


def cpu_steps(
    adam: FlatAdam,
    features: Tensor,
    targets: Tensor,
    batch_size: int,
    lr: float,
    steps_before: int,
    instruction_set: str = "",
) -> float:
    """`Backprop` and `adam.step` on each batch in turn. Returns the sum of the rows' losses.

    Each row of `targets [M, classes]` sums to 1. The default instruction set is the fastest.
    """
    widths = _widths(adam.parameters)
    features, targets = (tensor.to(adam.flat).contiguous() for tensor in (features, targets))
    rows = len(features)
    if (features.shape, targets.shape) != ((rows, widths[0]), (rows, widths[-1])) or not runs_natively(adam.flat):
        raise ValueError(f"cannot train a CPU classifier of widths {widths} on {features.shape} and {targets.shape}")
    addresses = map(native.address, (adam.flat, adam.mean, adam.square, features, targets))
    sizes = (rows, batch_size, steps_before)
    wide = adam.flat.dtype is torch.float64
    module = native.load("_neaw_classifier")
    loss = module.steps(instruction_set, widths, wide, *addresses, *sizes, lr, native.threads())
    adam.flush()  # a mean needs 170 steps from there to a denormal
    return loss


def _widths(parameters: Sequence[Tensor]) -> list[int]:
    weights = [parameter for parameter in parameters if parameter.ndim == 2]
    return [weights[0].shape[1], *map(len, weights)]
