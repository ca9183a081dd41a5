"""The native and the PyTorch steps, each against autograd and torch.optim.Adam."""

import copy
import math
from functools import partial

import pytest
import torch

from neaw.model.classifier import Classifier
from neaw.training.backprop import FlatAdam
from neaw.training.classifier import torch_steps
from neaw.training.cpu_steps import cpu_steps
from neaw_kernels.backends.cpu import instruction_sets

STEPS = {f"cpu:{name}": partial(cpu_steps, instruction_set=name) for name in instruction_sets()} | {
    "torch": torch_steps
}
every_way = pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)


def task(widths, rows, dtype):
    classifier = Classifier(widths[0], widths[-1], widths[1:-1]).to(dtype)
    with torch.no_grad():
        for parameter in classifier.parameters():
            parameter += 0.1 * torch.randn_like(parameter)  # LayerNorm's 1 and 0 would hide a forgotten gain or shift
    return (
        classifier,
        torch.randn(rows, widths[0], dtype=dtype),
        torch.randn(rows, widths[-1], dtype=dtype).mul(4).softmax(1),
    )


@every_way
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("widths", "rows", "batch_size"),
    [((1, 2), 3, 1), ((33, 41), 70, 32), ((64, 32, 8), 64, 32), ((37, 67, 5, 35, 3), 150, 71), ((5, 9, 4), 6, 10**12)],
)
def test_steps_equal_autograd_with_torch_adam(steps, dtype, widths, rows, batch_size):
    classifier, features, targets = task(widths, rows, dtype)
    adam, plain = FlatAdam(list(classifier.parameters())), copy.deepcopy(classifier).double()
    optimiser = torch.optim.Adam(plain.parameters(), 1e-3)
    for epoch in range(2):
        expected = 0.0
        for x, y in zip(features.double().split(batch_size), targets.split(batch_size), strict=True):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(plain(x), y.double())
            loss.backward()
            optimiser.step()
            expected += loss.item() * len(x)
        total = steps(adam, features, targets, batch_size, 1e-3, epoch * math.ceil(rows / batch_size))
        assert total == pytest.approx(expected, rel=1e-5)

    # Adam is blind to a gradient's scale, so its moments are compared too.
    tolerance = 1e-4 if dtype is torch.float32 else 1e-11
    states = [optimiser.state[parameter] | {"value": parameter.detach()} for parameter in plain.parameters()]
    for name, ours in (("value", adam.flat), ("exp_avg", adam.mean), ("exp_avg_sq", adam.square)):
        theirs = torch.cat([state[name].flatten() for state in states])
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=tolerance * float(theirs.abs().max()))


@pytest.mark.parametrize("widths", [(300, 270, 130, 7), (2000, 70)])
def test_the_cpu_gives_the_same_bits_on_any_number_of_threads(widths):
    classifier, features, targets = task(widths, 100, torch.float32)
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            adam = FlatAdam(list(classifier.parameters()))
            results.append((cpu_steps(adam, features, targets, 40, 1e-2, 0), adam.flat.tolist()))
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1] == results[2]


@every_way
def test_an_overflow_shows_in_the_loss(steps):
    classifier, features, targets = task((5, 9, 4), 20, torch.float32)
    features[3, 2] = math.inf
    assert not math.isfinite(steps(FlatAdam(list(classifier.parameters())), features, targets, 20, 1e-3, 0))


def test_the_cpu_leaves_no_denormal_moments():
    classifier, features, targets = task((5, 4), 128, torch.float32)
    adam = FlatAdam(list(classifier.parameters()))
    for block in range(9):
        cpu_steps(adam, features * (block == 0), targets, 1, 1e-3, 128 * block)
    assert not adam.mean[:20].any()
