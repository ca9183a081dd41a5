"""The jobs of the convolutional layers, against `conv2d` on channels-last images."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d

import neaw
from bench import conv_baselines
from bench.matrix.cell import Call, Job, maybe_compiled

LR = 0.02


class Images(NamedTuple):
    count: int
    channels: int
    size: tuple[int, ...]
    neurons: int
    kernel: int

    def __str__(self) -> str:
        shape = "x".join(map(str, (self.channels, *self.size)))
        return f"B={self.count} {shape} K={self.neurons} kernel={self.kernel}"

    def make(self) -> tuple[Tensor, neaw.WTAConv1d | neaw.WTAConv2d, float]:
        """The input, the layer, and the operations of one product of the two."""
        torch.manual_seed(0)
        kind = neaw.WTAConv1d if len(self.size) == 1 else neaw.WTAConv2d
        layer = kind(self.channels, self.neurons, self.kernel, padding="same", init="equal-norm")
        x = torch.randn(self.count, *self.size, self.channels).movedim(-1, 1)
        return x, layer, 2 * x[:, 0].numel() * layer.weight.numel()


def _two_axes(tensor: Tensor) -> Tensor:
    return (tensor if tensor.ndim == 4 else tensor[:, :, None]).detach().clone(memory_format=torch.channels_last)


def _feature_map(x: Tensor, weight: Tensor) -> Tensor:
    scores = conv_baselines.scores(x, weight)
    best, winner = scores.max(1, keepdim=True)
    value = best.add_(weight.square().sum((1, 2, 3)).div_(2).take(winner)).relu_()
    return scores.zero_().scatter_(1, winner, value)


def forward(images: Images) -> Job:
    x, layer, flops = images.make()
    inputs = _two_axes(x), _two_axes(layer.requires_grad_(False).weight)
    return Job(
        partial(layer, x),
        lambda compiled: partial(maybe_compiled(_feature_map, compiled), *inputs),
        lambda features: [features.flatten(2)],
        flops=flops,
        traffic=x.nbytes * (1 + images.neurons / images.channels),
    )


def learn(images: Images) -> Job:
    x, layer, flops = images.make()
    start = _two_axes(layer.weight)

    def ours() -> Tensor:
        layer.learn(x, LR)
        return layer.weight

    def reference(compiled: bool) -> Call:
        pixels, weight, step = _two_axes(x), start.clone(), maybe_compiled(conv_baselines.step, compiled)

        def call() -> Tensor:
            step(conv_baselines.neaw, pixels, weight, LR, images.count)
            return weight

        return call

    return Job(ours, reference, lambda weight: [_two_axes(weight) - start], 0.1, flops=flops, traffic=x.nbytes)


def _fired(x: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    return conv2d(x, weight, padding=(weight.shape[2] // 2, weight.shape[3] // 2)) * mask


def backward(images: Images) -> Job:
    """The backward pass alone, from the feature map of images with two axes, to them and the weight."""
    x, layer, _ = images.make()
    features = layer(x.requires_grad_())
    grad, mask = torch.rand_like(features), (features > 0).float()

    def reference(compiled: bool) -> Call:
        leaves = [_two_axes(tensor).requires_grad_() for tensor in (x, layer.weight)]
        output = maybe_compiled(_fired, compiled)(*leaves, mask)
        return partial(torch.autograd.grad, output, leaves, grad, retain_graph=True)

    ours = partial(torch.autograd.grad, features, [x, layer.weight], grad, retain_graph=True)
    return Job(ours, reference, tolerance=0.01, traffic=2 * x.nbytes)
