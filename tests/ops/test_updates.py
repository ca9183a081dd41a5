"""One layer's change and step."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import neaw_kernels as nk
from neaw_kernels.testing import assert_change, assert_outputs, exact_change
from support.inputs import KINDS, RULES, assert_same_bits, each, layer, layers, poison_padding

every_kind = pytest.mark.parametrize("kind", KINDS)
every_rule = pytest.mark.parametrize("rule", RULES)


def check_step(ops, x, weight, lengths=None, lr=0.5, **rule):
    stepped = weight.clone()
    out = ops.wta_step(x, stepped, lr, lengths=lengths, **rule)
    assert_outputs(x, weight, out, lengths)
    change, clouds = exact_change(x, weight, out, **rule)
    expected = weight + lr * change / clouds.clamp(min=1)
    rounding = 4 * torch.finfo(weight.dtype).eps * float(expected.abs().max() + change.abs().max())
    assert_close(stepped.double(), expected, rtol=0, atol=rounding)
    change, own_clouds = ops.wta_delta(x, weight, out, lengths=lengths, **rule)
    assert_change(x, weight, out, change, **rule)
    assert own_clouds == (out.counts.sum(1) > 0).sum()
    return stepped


@given(layers(), st.sampled_from(RULES))
def test_any_shape(ops, case, rule):
    check_step(ops, *case, rule=rule, a=0.7, b=1.3)


@every_kind
@every_rule
def test_every_rule(ops, kind, rule):
    check_step(ops, *layer(kind, neurons=35), torch.tensor([70, 0, 35]), rule=rule)


@every_kind
@pytest.mark.parametrize("rule", ["neaw", "oja"])
def test_large_clouds(kernels, kind, rule):
    check_step(kernels, *layer(kind, 2, 9000, 40), rule=rule)


@every_kind
@pytest.mark.parametrize("rule", ["neaw", "oja"])
def test_far_fewer_points_than_neurons_and_columns(kernels, set_threads, kind, rule):
    set_threads(3)
    x, weight = layer(kind, 2, 20, 700, None if kind == "narrow" else 450)
    lengths = torch.tensor([20, 7])
    poison_padding(x, lengths)
    check_step(kernels, x, weight, lengths, rule=rule)


def test_a_small_one_hot_cloud_gives_the_same_bits_alone_as_in_a_batch(kernels):
    x, weight = layer("one-hot", 9, 30, 700, 450)
    alone, together = kernels.wta(each(x, lambda t: t[0]), weight), kernels.wta(x, weight)
    assert_same_bits(alone, [output[0] for output in together])


@pytest.mark.parametrize("kind", ["narrow", "wide"])
@pytest.mark.parametrize("rule", ["neaw", "kmeans"])
def test_change_far_from_the_origin_keeps_its_digits(ops, kind, rule):
    x, weight = (t + 1000 for t in layer(kind))
    out = ops.wta(x, weight)
    expected, _ = exact_change(x, weight, out, rule=rule)
    change, _ = ops.wta_delta(x, weight, out, rule)
    assert_close(change.double(), expected, rtol=0, atol=1e-5 * float(expected.abs().max()))


def test_a_neuron_at_exactly_its_share_stays(ops):
    x = torch.tensor([0.1, 0.2, 10.1, 10.2, 10.3, 20.1])[:, None]
    weight = torch.tensor([[0.0], [10.0], [20.0]])
    ops.wta_step(x, weight, 6.0, a=2.0, b=3.0)
    assert weight.flatten().tolist() == pytest.approx([0, 10 - 3 * 0.1, 20 + 2 * 0.1], abs=1e-5)


@pytest.mark.parametrize(("name", "a", "b"), [("neaw-h", 1.0, -1.0), ("neaw-ah", -1.0, 1.0)])
def test_named_variants(ops, name, a, b):
    x, weight = layer("narrow")
    assert torch.equal(check_step(ops, x, weight, rule=name), check_step(ops, x, weight, a=a, b=b))


@every_kind
def test_own_gate(ops, kind):
    x, weight = layer(kind)
    lengths, gate = torch.tensor([70, 0, 9]), torch.randn(3, 13)
    gate[1] = torch.nan  # as counts / counts.sum() gives for an empty cloud
    check_step(ops, x, weight, lengths, gate=gate)
    own = nk.activity_gate(ops.wta(x, weight).counts)
    assert_close(check_step(ops, x, weight, gate=own), check_step(ops, x, weight))


@every_kind
@pytest.mark.parametrize("rule", ["neaw", "grossberg"])
def test_micro_batches_add_up_to_one_batch(ops, kind, rule):
    x, weight = layer(kind, 5)
    lengths = torch.tensor([70, 0, 3, 41, 70])
    total, clouds = 0, 0
    for part in (slice(0, 2), slice(2, 5)):
        piece = each(x, lambda t, part=part: t[part])
        change, count = ops.wta_delta(piece, weight, ops.wta(piece, weight, lengths[part]), rule)
        total, clouds = total + change, clouds + count
    expected = check_step(ops, x, weight, lengths, rule=rule)
    ops.apply_delta([weight], [total], clouds, 0.5)
    assert_close(weight, expected, rtol=0, atol=1e-6)


@every_kind
@pytest.mark.parametrize(("clouds", "points"), [(0, 5), (2, 0)])
def test_an_empty_batch_changes_nothing(ops, kind, clouds, points):
    x, weight = layer(kind, clouds, points)
    for rule in ("neaw", "oja"):
        assert torch.equal(check_step(ops, x, weight, rule=rule), weight)


@pytest.mark.parametrize("x_dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.float64])
def test_mixed_dtypes(ops, x_dtype, weight_dtype):
    x, weight = layer("wide")
    check_step(ops, x.to(x_dtype), weight.to(weight_dtype), rule="kmeans")


def test_a_strided_weight_is_updated_where_it_lies(ops):
    x, weight = layer("wide")
    storage = torch.zeros(19, 26)
    view = storage.T[::2].copy_(weight)
    ops.wta_step(x, view, 0.5)
    assert_close(view, check_step(ops, x, weight))
    assert not storage[:, 1::2].any()


def test_a_weight_that_is_a_view_of_the_data(ops):
    x, _ = layer("wide", 1)
    expected = check_step(ops, x, x[0, :40].clone(), rule="kmeans")
    ops.wta_step(x, x[0, :40], 0.5, "kmeans")
    assert torch.equal(x[0, :40], expected)


def test_a_parameter_is_updated_and_its_version_raised(ops):
    x, weight = layer("narrow")
    parameter = torch.nn.Parameter(weight.clone())
    loss = parameter.square().sum()
    out = ops.wta_step(x.requires_grad_(), parameter, 0.5)
    assert not any(tensor.requires_grad for tensor in out)
    assert torch.equal(parameter, check_step(ops, x.detach(), weight))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode(ops):
    x, weight = layer("narrow")
    expected = check_step(ops, x, weight)
    with torch.inference_mode():
        weight = weight.clone()
        ops.wta_step(x, weight, 0.5)
    assert torch.equal(weight, expected)


@pytest.mark.parametrize("by_parts", [False, True])
def test_a_residual_keeps_steps_too_small_for_float32(ops, by_parts):
    x = torch.full((1, 4, 3), 1001.0)
    lost, kept = torch.full((1, 3), 1000.0), torch.full((1, 3), 1000.0)
    residual = torch.zeros_like(kept)
    for _ in range(20):
        for weight, carry in ((lost, None), (kept, residual)):
            if by_parts:
                change, clouds = ops.wta_delta(x, weight, ops.wta(x, weight), "kmeans")
                ops.apply_delta([weight], [change], clouds, 2e-5, None if carry is None else [carry])
            else:
                ops.wta_step(x, weight, 2e-5, "kmeans", residual=carry)
    assert (lost == 1000).all()
    assert_close(kept.double() + residual - 1000, torch.full((1, 3), 4e-4).double(), rtol=1e-3, atol=0)
    assert (kept > 1000).all()


def test_the_papers_small_step_is_not_rounded_away(ops):
    x, weight = layer("one-hot", 1, 1024, 20)
    stepped = check_step(ops, x, weight, lr=0.01)
    change, _ = exact_change(x, weight, ops.wta(x, weight))
    assert ((stepped - weight) - 0.01 * change).norm() < 0.01 * (0.01 * change).norm()


def test_one_cloud_without_a_batch(ops):
    x, weight = layer("narrow", 1)
    expected = check_step(ops, x, weight)
    change, clouds = ops.wta_delta(x[0], weight, ops.wta(x[0], weight), gate=torch.ones(13))
    assert_same_bits([change, clouds], ops.wta_delta(x, weight, ops.wta(x, weight), gate=torch.ones(1, 13)))
    ops.wta_step(x[0], weight, 0.5)
    assert torch.equal(weight, expected)
