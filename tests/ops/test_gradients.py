from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import grad, gradcheck, gradgradcheck

import neaw_kernels as nk
from support.inputs import KINDS, assert_same_bits, each, floats, layer, layers, poison_padding, stack, with_floats

every_kind = pytest.mark.parametrize("kind", KINDS)


def differentiable(out):
    return out.value, out.winner_dist, out.nearest_dist.nan_to_num(posinf=0)


def total(out):
    return sum(tensor.sum() for tensor in differentiable(out))


def without_ties(x):
    """One-hot zeros tie, and sit on relu's corner."""
    return torch.randn_like(floats(x)).requires_grad_()


@every_kind
@pytest.mark.parametrize("form", ["padded", "one cloud", "weights for each cloud"])
def test_wta_against_finite_differences(ops, kind, form):
    x, weight = layer(kind, 3, 6, 4, dtype=torch.float64)
    lengths = torch.tensor([6, 0, 3]) if form == "padded" else None
    x = each(x, lambda t: t[0]) if form == "one cloud" else x
    weight = weight + torch.randn(3, 1, 1) if form == "weights for each cloud" else weight

    def outputs(values, weight):
        return differentiable(ops.wta(with_floats(x, values), weight, lengths))

    inputs = (without_ties(x), weight.requires_grad_())
    assert gradcheck(outputs, inputs, fast_mode=True)
    if ops.name == "reference":  # second derivatives come from the same code for all
        assert gradcheck(outputs, inputs)
        assert gradgradcheck(outputs, inputs, fast_mode=True)


@every_kind
def test_features_against_finite_differences(ops, kind):
    x, weights = stack(kind, 3, 8, (4, 5, 6), torch.float64)
    lengths = torch.tensor([8, 0, 5])
    inputs = (without_ties(x), *(weight.requires_grad_() for weight in weights))

    def features(values, *weights):
        return ops.stack_encode(with_floats(x, values), weights, lengths)

    assert gradcheck(features, inputs, fast_mode=True)
    recorded = features(*inputs)
    assert recorded.any()
    with torch.no_grad():
        torch.testing.assert_close(features(*inputs), recorded, rtol=1e-12, atol=0)


@every_kind
def test_padding_gets_no_gradient_and_spoils_none(ops, kind):
    x, weight = layer(kind, 3, 5)
    lengths = torch.tensor([3, 0, 2])
    poison_padding(x, lengths)
    inputs = (floats(x).requires_grad_(), weight.requires_grad_())
    out = ops.wta(x, weight, lengths)
    to_x, to_weight = grad(out.value.sum() + out.winner_dist.sum() + out.nearest_dist.square().sum(), inputs)
    assert to_weight.isfinite().all()
    assert to_x.isfinite().all()
    assert not to_x[floats(x).isnan()].any()


def test_gradient_is_zero_at_distance_zero(ops):
    weight = torch.eye(3).requires_grad_()
    for x in (torch.eye(3), nk.OneHot(torch.arange(3), torch.ones(3))):
        out = ops.wta(x, weight)
        assert not grad(out.winner_dist.sum() + out.nearest_dist.sum(), weight)[0].any()


def test_a_tied_features_gradient_goes_to_the_lowest_point(ops):
    x = torch.tensor([[1.0, 0], [2, 1], [2, -1], [2, 0]], requires_grad=True)
    ops.stack_encode(x, [torch.tensor([[1.0, 0]])]).sum().backward()
    assert x.grad[:, 0].tolist() == [0, 1, 0, 0]


@every_kind
def test_backward_after_a_step_uses_the_old_weights(ops, kind):
    x, weight = layer(kind)
    inputs = (floats(x).requires_grad_(), weight.requires_grad_())
    expected = grad(total(ops.wta(x, weight)), inputs)
    loss = total(ops.wta(x, weight))
    ops.wta_step(x, weight, 50.0)
    assert_same_bits(grad(loss, inputs), expected)


def test_half_input_gets_a_half_gradient(ops):
    x, weight = layer("wide")
    x = x.half().requires_grad_()
    single = x.detach().float().requires_grad_()
    assert torch.equal(grad(total(ops.wta(x, weight)), x)[0], grad(total(ops.wta(single, weight)), single)[0].half())


def test_forward_mode_is_refused():
    x, weight = layer("narrow")
    for function in (lambda x: nk.wta(x, weight).value, lambda x: nk.stack_encode(x, [weight])):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.func.jvp(function, (x,), (x,))
        with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
            function(torch.autograd.forward_ad.make_dual(x, x))


def gradients(x, weight, lengths, wanted, create_graph):
    """Of a random mix of the outputs that `wanted` marks. With `create_graph` they come from torch's ops."""
    out = nk.wta(x, weight, lengths)
    outputs = [output for output, used in zip(differentiable(out), wanted, strict=True) if used]
    mixes = [torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output) for output in outputs]
    leaves = [leaf for leaf in (floats(x), weight) if leaf.requires_grad]
    return grad(outputs, leaves, mixes, create_graph=create_graph)


def assert_native_backward(x, weight, lengths=None, wanted=(True, True, True)):
    for native, composed in zip(
        *(gradients(x, weight, lengths, wanted, graph) for graph in (False, True)), strict=True
    ):
        rounding = 1e-12 if native.dtype is torch.float64 else 2e-5
        torch.testing.assert_close(native, composed, rtol=0, atol=rounding * float(composed.detach().abs().max()))


@settings(max_examples=60)
@given(layers(), st.tuples(*3 * [st.booleans()]).filter(any), st.sampled_from(["x", "weight", "both"]))
def test_the_native_backward_equals_the_composed_one(case, wanted, leaves):
    x, weight, lengths = case
    floats(x).requires_grad_(leaves != "weight")
    assert_native_backward(x, weight.requires_grad_(leaves != "x"), lengths, wanted)


@every_kind
@pytest.mark.parametrize(("per_cloud", "threads"), [(False, 1), (False, 3), (True, 2)])
def test_the_native_backward_of_many_points(set_threads, kind, per_cloud, threads):
    set_threads(threads)
    x, weight = layer(kind, 5, 6001)
    weight, lengths = weight + torch.randn(5, 1, 1) if per_cloud else weight, torch.tensor([6001, 0, 17, 4100, 6000])
    poison_padding(x, lengths)
    floats(x).requires_grad_()
    assert_native_backward(x, weight.requires_grad_(), lengths)


def test_one_hot_gradient_at_an_almost_equal_neuron():
    weight = (1000 * torch.eye(4) + 0.01 * torch.randn(4, 4)).requires_grad_()
    x = nk.OneHot(torch.arange(4), torch.full((4,), 1000.0, requires_grad=True))
    assert_native_backward(x, weight, wanted=(False, True, True))


@pytest.mark.parametrize(("clouds", "points"), [(0, 5), (2, 0)])
@every_kind
def test_no_points_give_a_zero_gradient(kind, clouds, points):
    x, weight = layer(kind, clouds, points)
    leaves = (floats(x).requires_grad_(), weight.requires_grad_())
    to_x, to_weight = grad(total(nk.wta(x, weight)), leaves)
    assert to_x.shape == floats(x).shape
    assert not to_weight.any()


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_a_vectorised_jacobian():
    x, weight = layer("narrow", 1, 4, 3)
    jacobian = partial(torch.autograd.functional.jacobian, lambda w: nk.wta(x, w).winner_dist, weight)
    torch.testing.assert_close(jacobian(vectorize=True), jacobian())
