"""Dense layers of D > 4 on the CPU: their blocks of neurons, and their centre."""

import pytest

import neaw_kernels as nk
from neaw_kernels.testing import assert_outputs
from support.inputs import assert_same_bits, layer


@pytest.mark.parametrize(("clouds", "points", "neurons"), [(1, 20, 1100), (3, 70, 701), (1, 300, 501)])
def test_few_points_against_many_neurons(kernels, set_threads, clouds, points, neurons):
    """Threads share the neurons, which are too many to keep. The copies must lose each tie, in any thread's part."""
    x, weight = layer("wide", clouds, points, neurons, 270)
    weight[-100:] = weight[:100]
    set_threads(1)
    expected = kernels.wta(x, weight)
    assert_outputs(x, weight, expected)
    assert expected.winner.max() < neurons - 100
    for threads in (2, 5):
        set_threads(threads)
        assert_same_bits(kernels.wta(x, weight), expected)


@pytest.mark.parametrize(("unit", "offset"), [(0.25, 0), (1, 1e6), (2.0**-30, 0), (4096, -8192)])
def test_multiples_of_a_power_of_two_tie_exactly(kernels, unit, offset):
    x, weight = (tensor.mul(2).round() for tensor in layer("wide", 2, 200, 90, 5))
    out, exact = kernels.wta(x * unit + offset, weight * unit + offset), nk.wta(x, weight, backend="reference")
    assert_same_bits([out.winner, out.nearest], [exact.winner, exact.nearest])


def test_a_far_first_neuron_among_very_many(kernels):
    x, weight = layer("wide", 1, 8, 200_000, 5)
    weight[0] = 1e5
    assert_outputs(x, weight, kernels.wta(x, weight))
