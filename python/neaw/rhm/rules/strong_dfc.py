"""Strong-DFC: a controller feeds `Q u` into every layer until the output meets its target, and weights learn to do
without it. A layer ascends `(relu(h + Q u) - relu(h)) x^T`, all taken in the controlled state.

`Q` is the transposed Jacobian of the output under the batch's mean masks: the same for every input, as the original's
learned feedback is.
"""

from functools import partial

import torch
from torch import Tensor

from neaw.rhm import supervised
from neaw.rhm.patches import DensePatches
from neaw.rhm.stack import Trace, gradients

ITERATIONS, GAIN, LEAK = 10, 2.0, 0.01
TARGET = 0.99
"""The probability that the soft target gives to the right object."""


def feedback_matrices(batch: supervised.Batch) -> tuple[list[Tensor], Tensor]:
    """Each layer's `Q`, `[n_c, T * C]`, and the loop's gain from `u` to the output."""
    classes = batch.targets.shape[1]
    matrices = [batch.targets.new_ones(classes).diag()]
    for above, mask in zip(batch.traces[:0:-1], reversed(batch.mean_masks()), strict=True):
        weight = above.layer.weight
        matrices.append(
            (matrices[-1].view(-1, weight.shape[2]) @ weight.flatten(0, 1).T).view(classes, -1) * mask.view(-1)
        )
    return matrices[::-1], torch.stack([matrix @ matrix.T for matrix in matrices]).sum(0)


def controlled(traces: list[Trace], matrices: list[Tensor], control: Tensor) -> tuple[list[Trace], list[Tensor]]:
    """The network's state under `control`, and by how much the control raises each layer's output."""
    states, raised, z = [], [], traces[0].patches.dense()
    for trace, matrix in zip(traces, matrices, strict=True):
        weight = trace.layer.weight
        patches = DensePatches(z.view(-1, weight.shape[0] * weight.shape[1]))
        free = patches.project(weight)
        z = free + (control @ matrix).view_as(free)
        if trace is not traces[-1]:
            free, z = free.relu_(), z.relu_()
        states.append(trace._replace(patches=patches, z=z))
        raised.append(z - free)
    return states, raised


def settle(batch: supervised.Batch) -> tuple[list[Trace], list[Tensor]]:
    """`controlled`, once the controller has run."""
    matrices, loop_gain = feedback_matrices(batch)
    classes = batch.targets.shape[1]
    target = torch.where(batch.targets > 0, TARGET, (1 - TARGET) / (classes - 1)).to(loop_gain.dtype)
    # Dividing by the loop's gain lets the leaky integrator settle in a few iterations, at the same fixed point.
    rate = GAIN * torch.linalg.inv(loop_gain)
    control, states = torch.zeros_like(target), batch.traces
    for _ in range(ITERATIONS):
        control += (target - states[-1].z.softmax(1) - LEAK * control) @ rate
        states, raised = controlled(batch.traces, matrices, control)
    return states, raised


def update(batch: supervised.Batch, _: list[Tensor]) -> list[Tensor]:
    states, raised = settle(batch)
    return gradients(states, [change / -batch.size for change in raised])


defaults = partial(supervised.shared_defaults, pretrain=0.0)
fit = partial(supervised.fit, update=update, dense=True)
