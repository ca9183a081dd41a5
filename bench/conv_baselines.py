"""A winner-take-all convolution's training step in plain PyTorch, in each of the ways that might be fastest.

One convolution, with `-|w|^2 / 2` as its bias, scores every neuron on every patch. All tensors are channels-last, which
is up to four times faster here than the default layout. 1-D signals come as images of one row.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

Change = Callable[[Tensor, Tensor, bool], Tensor]
"""From images and a weight with odd kernel sizes, the sum of the rule's terms: with "same" padding, or with none."""
Winners = Callable[[Tensor], Tensor]


def _padding(weight: Tensor, same: bool) -> tuple[int, int]:
    return (weight.shape[2] // 2, weight.shape[3] // 2) if same else (0, 0)


def scores(x: Tensor, weight: Tensor, same: bool = True) -> Tensor:
    return functional.conv2d(x, weight, weight.square().sum((1, 2, 3)) / -2, padding=_padding(weight, same))


def _patches(x: Tensor, weight: Tensor, same: bool) -> Tensor:
    """A view `[B, H, W, kh, kw, C]`, far quicker to copy from than `unfold` is to run."""
    rows, columns = _padding(weight, same)
    pixels = x.permute(0, 2, 3, 1)
    if same:
        pixels = functional.pad(pixels, (0, 0, columns, columns, rows, rows)).contiguous()
    return pixels.unfold(1, weight.shape[2], 1).unfold(2, weight.shape[3], 1).permute(0, 1, 2, 4, 5, 3)


def winners_by_max(closeness: Tensor) -> Tensor:
    return closeness.max(1).indices


def winners_by_mask(closeness: Tensor, keep: bool = False) -> Tensor:
    """Four vectorised passes, which can beat the one of `max`. It overwrites `closeness`, unless told to `keep` it."""
    neurons = closeness.shape[1]
    won = torch.eq(closeness, closeness.amax(1, keepdim=True), out=torch.empty_like(closeness) if keep else closeness)
    return neurons - won.mul_(torch.arange(neurons, 0, -1, dtype=won.dtype).view(-1, 1, 1)).amax(1).long()


def kmeans_by_convolution(x: Tensor, weight: Tensor, same: bool = True) -> Tensor:
    """The winners as a mask, which is quicker than `argmax` but counts a tie twice; then the weight's gradient."""
    won = scores(x, weight, same)
    won.eq_(won.amax(1, keepdim=True))
    sums = conv2d_weight(x, weight.shape, won, padding=_padding(weight, same))
    return sums - won.sum((0, 2, 3)).view(-1, 1, 1, 1) * weight


def kmeans_by_index(x: Tensor, weight: Tensor, same: bool = True, winners: Winners = winners_by_max) -> Tensor:
    """Adds each patch to its winner, and so spares the second convolution."""
    winner = winners(scores(x, weight, same)).flatten()
    rows, neurons = _patches(x, weight, same).reshape(len(winner), -1), weight.permute(0, 2, 3, 1)
    sums = rows.new_zeros(len(weight), rows.shape[1]).index_add_(0, winner, rows).view(neurons.shape)
    counts = winner.new_zeros(len(weight)).scatter_add_(0, winner, torch.ones_like(winner))
    return (sums - counts.view(-1, 1, 1, 1) * neurons).permute(0, 3, 1, 2)


def neaw(x: Tensor, weight: Tensor, same: bool = True, winners: Winners = winners_by_max) -> Tensor:
    """Gathers only each neuron's nearest patch."""
    closeness = scores(x, weight, same)
    images, neurons, height, width = closeness.shape
    winner = winners(closeness).flatten(1)
    counts = winner.new_zeros(images, neurons).scatter_add_(1, winner, torch.ones_like(winner))
    gate = (height * width - counts * neurons).sign().to(x.dtype)
    squares = x.square().sum(1, keepdim=True)
    closeness -= functional.conv2d(squares, torch.full_like(weight[:1, :1], 0.5), padding=_padding(weight, same))
    # Pooling has the only vectorised search along this layout's strided axis.
    nearest = functional.max_pool2d(closeness, (height, width), return_indices=True)[1].flatten(1)
    chosen = _patches(x, weight, same)[torch.arange(images)[:, None], nearest // width, nearest % width]
    sums = chosen.mul_(gate[..., None, None, None]).sum(0).permute(0, 3, 1, 2)
    return sums - gate.sum(0).view(-1, 1, 1, 1) * weight


CHANGES: dict[str, list[Change]] = {
    "kmeans": [kmeans_by_convolution, kmeans_by_index, partial(kmeans_by_index, winners=winners_by_mask)],
    "neaw": [neaw, partial(neaw, winners=partial(winners_by_mask, keep=True))],
}


def _summed(change: Change, x: Tensor, weight: Tensor, images: int, same: bool) -> Tensor:
    """Takes so many `images` at a time: scores that fit the cache spare most of the traffic with memory."""
    first, *others = (change(part, weight, same) for part in x.split(images))
    return sum(others, first)


def step(change: Change, x: Tensor, weight: Tensor, lr: float, images: int) -> None:
    weight.add_(_summed(change, x, weight, images, same=True), alpha=lr / x[:, 0].numel())


def optimiser_step(change: Change, x: Tensor, weight: Tensor, optimiser: torch.optim.Optimizer, images: int) -> None:
    """With no padding, as in the MNIST example."""
    patches = len(x) * (x.shape[2] - weight.shape[2] + 1) * (x.shape[3] - weight.shape[3] + 1)
    weight.grad = _summed(change, x, weight, images, same=False).div_(-patches)
    optimiser.step()
