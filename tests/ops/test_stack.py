"""Stacks of layers, against the same layers called one by one."""

import pytest
import torch
from torch.testing import assert_close

import neaw_kernels as nk
from neaw_kernels.testing import assert_change, assert_outputs
from support.inputs import KINDS, RULES, assert_same_bits, copies, each, poison_padding, stack

every_kind = pytest.mark.parametrize("kind", KINDS)


def layer_by_layer(ops, x, weights, lengths=None):
    for weight in weights:
        out = ops.wta(x, weight, lengths)
        assert_outputs(x, weight, out, lengths)
        yield x, weight, out
        x = out.code


def pooled(out):
    won = out.winner[..., None] == torch.arange(out.counts.shape[1])
    return (won * out.value[..., None]).amax(1)


def check_stack(ops, x, weights, lengths, rule):
    layers = list(layer_by_layer(ops, x, weights, lengths))
    features = pooled(layers[-1][2])
    assert features.count_nonzero() > 3
    assert_close(ops.stack_encode(x, weights, lengths), features)
    changes, counts, clouds = ops.stack_delta(x, weights, rule, 0.7, 1.3, lengths)
    assert clouds == (lengths > 0).sum()
    assert_same_bits(counts, [out.counts for _, _, out in layers])
    for change, layer in zip(changes, layers, strict=True):
        assert_change(*layer, change, rule=rule, a=0.7, b=1.3)
    rates, stepped = [0.5, 0.25, 2.0], copies(weights)
    assert_close(ops.stack_step(x, stepped, rates, rule, 0.7, 1.3, lengths), features)
    assert_close(stepped, [w + lr * change / clouds for w, lr, change in zip(weights, rates, changes, strict=True)])


@every_kind
@pytest.mark.parametrize("rule", RULES)
def test_all_layers_learn_from_one_forward_pass(ops, kind, rule):
    x, weights = stack(kind)
    lengths = torch.tensor([70, 0, 33])
    poison_padding(x, lengths)
    check_stack(ops, x, weights, lengths, rule)


@pytest.mark.parametrize("rule", ["neaw", "oja"])
def test_large_clouds(kernels, rule):
    check_stack(kernels, *stack(points=9000), torch.tensor([9000, 0, 4097]), rule)


def test_one_double_layer_makes_all_the_arithmetic_double(ops):
    x, weights = stack()
    mixed, double = [weights[0], weights[1].double(), weights[2]], [weight.double() for weight in weights]
    assert_close(ops.stack_step(x, mixed, 0.5), ops.stack_step(x, double, 0.5), rtol=1e-12, atol=0)
    assert_close(mixed, double, check_dtype=False, rtol=2e-7, atol=0)


@pytest.mark.parametrize("lr", [torch.tensor(0.5), torch.tensor([0.5]), torch.full((3,), 0.5).double(), (0.5,) * 3])
def test_forms_of_lr(ops, lr):
    x, weights = stack()
    expected = copies(weights)
    ops.stack_step(x, expected, 0.5)
    ops.stack_step(x, weights, lr)
    assert_same_bits(weights, expected)


@every_kind
@pytest.mark.parametrize("rule", ["neaw", "kmeans"])
def test_many_steps_in_one_call_equal_single_steps(ops, kind, rule):
    data, weights = stack(kind, clouds=5, points=40)
    order, lengths = torch.tensor([4, 0, 1, 1, 3, 0, 2]), torch.tensor([40, 0, 7, 39, 40])
    poison_padding(data, lengths)
    residuals = [torch.zeros_like(weight) for weight in weights]
    expected, carried = copies(weights), copies(residuals)
    for batch in order.split(3):
        x = each(data, lambda t, batch=batch: t[batch])
        ops.stack_step(x, expected, 0.3, rule, lengths=lengths[batch], residuals=carried)
    ops.stack_steps(data, order, 3, weights, 0.3, rule, lengths=lengths, residuals=residuals)
    assert_same_bits(weights + residuals, expected + carried)


def test_empty_batches(ops):
    x, weights = stack()
    before = copies(weights)
    assert ops.stack_step(x[:0], weights, 0.5).shape == (0, 33)
    assert torch.equal(ops.stack_step(x[:, :0], weights, 0.5), torch.zeros(3, 33))
    ops.stack_steps(x, torch.arange(0), 4, weights, 0.5)
    assert_same_bits(weights, before)


def test_one_cloud_without_a_batch(ops):
    x, weights = stack(clouds=1)
    assert torch.equal(ops.stack_encode(x[0], weights), ops.stack_encode(x, weights)[0])
    assert_same_bits(ops.stack_delta(x[0], weights)[1], [counts[0] for counts in ops.stack_delta(x, weights)[1]])


def test_winners_of_the_papers_trained_network_equal_float64s(kernels):
    data = torch.nn.functional.normalize(torch.randn(16, 256, 3), dim=2) * torch.rand(16, 1, 3)
    weights = [torch.nn.Linear(d, k, bias=False).weight.detach() for d, k in ((3, 64), (64, 128), (128, 1024))]
    kernels.stack_steps(data, torch.arange(1600) % 16, 4, weights, 0.3)
    for x, weight, out in layer_by_layer(kernels, data[:2], weights):
        assert (out.counts.sum(0) > 0).sum() > 10
        assert (out.winner == nk.wta(x, weight.double(), backend="reference").winner).float().mean() >= 0.99
