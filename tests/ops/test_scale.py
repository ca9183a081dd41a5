"""Sizes at which the CPU kernels change their way of working."""

import pytest
import torch

import neaw_kernels as nk
from neaw_kernels.testing import assert_outputs
from support.inputs import assert_same_bits, copies, each, layer, stack


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("integers", [False, True])
def test_more_one_hot_neurons_than_one_sort_takes(kernels, set_threads, threads, integers):
    set_threads(threads)
    x, weight = layer("one-hot", 1, 100, 13_000, 5)
    if integers:
        x, weight = nk.OneHot(x.index, (3 * x.value).round()), (9 * weight).round()
    out = kernels.wta(x, weight)
    assert_outputs(x, weight, out)
    assert torch.equal(out.winner, nk.wta(x, weight, backend="reference").winner)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_many_neurons_that_tie_at_one_value(ops, dtype):
    circle = torch.tensor([[5, 0], [4, 3], [3, 4], [0, 5], [-3, 4], [-4, 3], [-5, 0]], dtype=dtype)
    x = nk.OneHot(torch.zeros(1, 41, dtype=torch.int64), torch.arange(-20, 21, dtype=dtype)[None])
    for centre in (-7, 0, 2, 9):
        weight = circle[torch.randperm(7)] + torch.tensor([centre, 0])
        assert torch.equal(ops.wta(x, weight).winner, nk.wta(x, weight, backend="reference").winner)


def test_a_batch_of_several_waves_equals_its_clouds_one_by_one(kernels, set_threads):
    set_threads(2)
    x, weights = stack("one-hot", 9, 20_000, (40, 70))
    lengths = torch.tensor([20_000, 0, 20_000, 4096, 20_000, 19_999, 20_000, 20_000, 1])
    clouds = [each(x, lambda t, c=c: t[c : c + 1]) for c in range(9)]
    alone = [kernels.wta(cloud, weights[0], lengths[c : c + 1]) for c, cloud in enumerate(clouds)]
    assert_same_bits(kernels.wta(x, weights[0], lengths), map(torch.cat, zip(*alone, strict=True)))
    parts = [kernels.stack_delta(cloud, weights, lengths=lengths[c : c + 1])[0] for c, cloud in enumerate(clouds)]
    stepped = copies(weights)
    kernels.stack_step(x, stepped, 8e3, lengths=lengths)
    expected = [weight + 1e3 * sum(changes) for weight, *changes in zip(weights, *parts, strict=True)]
    torch.testing.assert_close(stepped, expected, rtol=1e-5, atol=1e-5)
