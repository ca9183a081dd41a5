import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck

import neaw_kernels as nk
from support.inputs import KINDS, assert_same_bits, each, floats, layer, poison_padding, stack, with_floats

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
    if ops.name == "reference":  # the backward pass is the same for all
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
