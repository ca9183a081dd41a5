"""The classifier's training step, written out. A step is so small that autograd and torch.optim cost more than it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from neaw.adam import adam_step

_aten = torch.ops.aten
LAYER_NORM_EPS = 1e-5
FLUSH_EVERY = 64
FLUSH_BELOW = 1e-30


class FlatAdam:
    """`torch.optim.Adam` at its defaults, on copies of `parameters` that share one buffer: a step is one fused call."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
        self.flat_grad, self.mean, self.square = (torch.zeros_like(self.flat) for _ in range(3))
        self._step = torch.zeros((), dtype=torch.float32, device=self.flat.device)
        self.parameters = _views(self.flat, parameters)
        self.grads = _views(self.flat_grad, parameters)

    def step(self, lr: float, step: int) -> None:
        """`step` counts from 1."""
        adam_step([self.flat], [self.flat_grad], [self.mean], [self.square], self._step.fill_(step), lr)
        if step % FLUSH_EVERY == 0:
            self.flush()

    def flush(self) -> None:
        """A silent unit's moments decay into denormals, which slow a CPU down. Beside eps they count for nothing."""
        for moment in (self.mean, self.square):
            torch.hardshrink(moment, FLUSH_BELOW, out=moment)


class Backprop:
    """Writes the gradient of a `Classifier`'s mean cross-entropy into `grads`.

    Both lists are in the order of `Classifier.parameters()`: each hidden layer's weight, bias, and LayerNorm gain and
    shift, then the last layer's weight and bias.
    """

    def __init__(self, parameters: Sequence[Tensor], grads: Sequence[Tensor]) -> None:
        starts = range(0, len(parameters), 4)
        *self._hidden, self._last = (parameters[start : start + 4] for start in starts)
        *self._hidden_grads, self._last_grads = (grads[start : start + 4] for start in starts)

    def __call__(self, x: Tensor, one_hot_labels: Tensor) -> Tensor:
        """Returns the logits."""
        saved = []
        for weight, bias, gain, shift in self._hidden:
            summed = torch.nn.functional.linear(x, weight, bias)
            normed, mean, inverse_std = torch.native_layer_norm(summed, gain.shape, gain, shift, LAYER_NORM_EPS)
            saved.append((x, summed, mean, inverse_std, gain, shift, weight))
            x = normed.relu_()
        above, bias = self._last
        logits = torch.nn.functional.linear(x, above, bias)

        error = logits.softmax(1).sub_(one_hot_labels).div_(len(logits))
        _linear_grads(error, x, *self._last_grads)
        for grad_weight, grad_bias, grad_gain, grad_shift in reversed(self._hidden_grads):
            error = _aten.threshold_backward.default(error.mm(above), x, 0)
            x, summed, mean, inverse_std, gain, shift, above = saved.pop()
            error, new_grad_gain, new_grad_shift = _aten.native_layer_norm_backward.default(
                error, summed, gain.shape, mean, inverse_std, gain, shift, (True, True, True)
            )
            grad_gain.copy_(new_grad_gain)
            grad_shift.copy_(new_grad_shift)
            _linear_grads(error, x, grad_weight, grad_bias)
        return logits


def _linear_grads(error: Tensor, x: Tensor, grad_weight: Tensor, grad_bias: Tensor) -> None:
    torch.mm(error.t(), x, out=grad_weight)
    torch.sum(error, 0, out=grad_bias)


def _views(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.split([tensor.numel() for tensor in like])
    return [part.view(tensor.shape) for part, tensor in zip(parts, like, strict=True)]
