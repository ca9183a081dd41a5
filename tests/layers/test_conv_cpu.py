"""The CPU's convolution kernels, in each instruction set, against the ops' specification on unfolded patches."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from neaw_kernels import testing
from neaw_kernels.backends.cpu import instruction_sets
from neaw_kernels.conv import Geometry, blockwise
from neaw_kernels.conv.in_place import InPlace
from neaw_kernels.rules import RULES

pytestmark = pytest.mark.parametrize("instruction_set", instruction_sets())

# B, C, size, K, kernel, dilation: every width of a panel, whole and broken vectors, and tasks of many images or few.
SHAPES = [
    (2, 1, 23, 17, 5, 1),
    (70, 3, 3, 40, 3, 1),
    (3, 16, 7, 64, 2, 1),
    (2, 37, 16, 150, 3, 1),
    (3, 50, 8, 99, 2, 3),
    (5, 2, 1, 1, 1, 1),
]


def run(instruction_set, x, weight, dilation=1, check=True, stride=(1, 1)):
    """The outputs, then each rule's change."""
    kernels = InPlace(x, weight, Geometry(stride, (dilation,) * 2, (0, 0), (0, 0), "zeros"), check, instruction_set)
    return blockwise.outputs(kernels, True), {rule: blockwise.change(kernels, rule, 2.0, 0.5) for rule in RULES}


def assert_right(instruction_set, x, weight, dilation=1):
    out, changes = run(instruction_set, x, weight, dilation)
    clouds, neurons = F.unfold(x, weight.shape[2:], dilation).mT, weight.flatten(1)
    testing.assert_outputs(clouds, neurons, out)
    for rule, change in changes.items():
        testing.assert_change(clouds, neurons, out, change.flatten(1), rule=rule, a=2.0, b=0.5)


def thinned(x, share=0.04):
    return x * (torch.rand_like(x) < share)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("share", [1, 0.04], ids=["dense", "sparse"])
def test_outputs_and_changes(instruction_set, shape, dtype, share):
    images, channels, size, neurons, kernel, dilation = shape
    x = thinned(torch.randn(images, channels, size, size, dtype=dtype), share)
    assert_right(instruction_set, x, torch.randn(neurons, channels, kernel, kernel, dtype=dtype) / 3, dilation)


def test_channels_far_from_0_lose_no_precision(instruction_set):
    offsets = torch.tensor([3e4, 0, -500]).view(3, 1, 1)
    assert_right(instruction_set, torch.randn(2, 3, 15, 15) + offsets, torch.randn(50, 3, 3, 3) + offsets)


@pytest.mark.parametrize("offset", [0, 1000])
def test_integers_tie_to_the_lowest_index(instruction_set, offset):
    x, weight = torch.randint(2, (2, 1, 25, 25)) + float(offset), torch.randint(2, (90, 1, 3, 3)) + float(offset)
    squares = (F.unfold(x, 3).mT[:, :, None] - weight.flatten(1)).square().sum(3)
    out, _ = run(instruction_set, x, weight)
    assert_close((out.winner, out.nearest), (squares.argmin(2), squares.argmin(1)))


@pytest.mark.parametrize(
    ("image", "neurons", "kernel", "stride", "dilation"),
    [
        ((40, 9, 9), 100, (3, 3), (1, 1), 1),
        ((1, 28, 28), 200, (7, 7), (1, 1), 1),
        ((9, 20, 13), 90, (3, 5), (1, 2), 1),
        ((9, 20, 13), 60, (4, 5), (2, 1), 1),
        ((30, 1, 230), 75, (1, 4), (1, 1), 3),
        ((30, 9, 10), 130, (2, 3), (1, 1), 2),
        ((30, 3, 201), 50, (2, 2), (1, 1), 1),
    ],
    ids=str,
)
def test_skipping_zeros_changes_no_bit(instruction_set, image, neurons, kernel, stride, dilation):
    """The neurons are all but equal, so that rounding picks the winners. Dense neighbours turn the skipping off."""
    x, weight = torch.randn(6, *image), torch.randn(image[0], *kernel) + 1e-7 * torch.randn(neurons, image[0], *kernel)
    x[:2] = 10 * thinned(x[:2])
    alone, together = (run(instruction_set, batch, weight, dilation, stride=stride)[0] for batch in (x[:2], x))
    assert len(alone.winner.unique()) > 1
    assert_close(list(alone), [part[:2] for part in together], rtol=0, atol=0)


@pytest.mark.parametrize("share", [1, 0.04], ids=["dense", "sparse"])
def test_the_bits_do_not_depend_on_the_threads(instruction_set, share, monkeypatch):
    x, weight, results = thinned(torch.randn(2, 20, 22, 22), share), torch.randn(70, 20, 3, 3), []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(run(instruction_set, x, weight))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -3e38])
def test_unchecked_bad_values_leave_the_indices_in_range(instruction_set, bad):
    x, weight = thinned(torch.randn(2, 20, 6, 6)), torch.randn(70, 20, 3, 3)
    for pair in ((x.masked_fill(x != 0, bad), weight), (x, weight.masked_fill(weight > 1, bad))):
        out, _ = run(instruction_set, *pair, check=False)
        assert out.winner.min() >= 0 and out.winner.max() < 70
        assert out.nearest.min() >= 0 and out.nearest.max() < 16
