"""Many points against many neurons at D <= 4, where the CPU kernels skip most pairs by their bounding boxes."""

import pytest
import torch

from support.inputs import assert_same_bits, layer, poison_padding

FEW = 50  # so few points, or neurons, are compared pair by pair
ARRANGEMENTS = {
    "random": lambda t: t,
    "ties": lambda t: (2 * t).round(),
    "equal": torch.ones_like,
    "offset": lambda t: t + 1e4,
    "outliers": lambda t: t**9,
}


@pytest.fixture
def cpu(kernels):
    if not kernels.name.startswith("cpu"):
        pytest.skip("only the CPU kernels have boxes")
    return kernels


def assert_as_pair_by_pair(cpu, x, weight, lengths):
    out = cpu.wta(x, weight, lengths)
    for cloud, length in enumerate(lengths.tolist()):
        points, neurons = x[cloud, :length], weight[cloud] if weight.ndim == 3 else weight
        by_points = cpu.wta(points.view(-1, FEW, x.shape[2]), neurons)
        assert_same_bits([t[cloud, :length] for t in out[:3]], [t.flatten() for t in by_points[:3]])
        groups = neurons.view(-1, FEW, x.shape[2])
        by_neurons = cpu.wta(points.expand(len(groups), -1, -1), groups)
        assert_same_bits([t[cloud] for t in out[4:]], [t.flatten() for t in by_neurons[4:]])


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize(("inputs", "dtype"), [(1, torch.float32), (2, torch.float64), (3, torch.float32)])
def test_same_bits_as_comparing_every_pair(cpu, arrangement, inputs, dtype):
    x, weight = map(ARRANGEMENTS[arrangement], layer("narrow", 1, 2850, 1450, inputs, dtype))
    assert_as_pair_by_pair(cpu, x, weight, torch.tensor([2850]))


def test_several_chunks_of_ragged_clouds_with_their_own_weights(cpu, set_threads):
    set_threads(2)
    x, weight = (4 * torch.randn(3, size, 4).round(decimals=1) for size in (5650, 4250))
    lengths = torch.tensor([5650, 100, 1550])
    poison_padding(x, lengths)
    assert_as_pair_by_pair(cpu, x, weight, lengths)


def test_unchecked_garbage_stays_in_bounds(cpu):
    x, weight = layer("narrow", 1, 3000, 1500)
    for tensor in (x.view(-1), weight.view(-1)):
        tensor[::15] = torch.tensor([torch.nan, -torch.nan, torch.inf, -torch.inf, 3e38]).repeat(len(tensor) // 75)
    out = cpu.wta(x, weight, check_finite=False)
    assert 0 <= out.winner.min() <= out.winner.max() < 1500
    assert 0 <= out.nearest.min() <= out.nearest.max() < 3000
