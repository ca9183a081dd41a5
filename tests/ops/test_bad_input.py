"""Bad input names its cause and leaves every weight alone; unchecked, it stays in bounds."""

import contextlib
import re

import pytest
import torch

import neaw_kernels as nk
from support.inputs import KINDS, copies, floats, layer, poison_padding, stack

every_kind = pytest.mark.parametrize("kind", KINDS)
every_bad_number = pytest.mark.parametrize("bad", [torch.nan, torch.inf, -2e15])


@contextlib.contextmanager
def refused(message, weights=(), error=ValueError):
    before = copies(weights)
    with pytest.raises(error, match=re.escape(message)):
        yield
    torch.testing.assert_close(list(weights), before, rtol=0, atol=0, equal_nan=True)


def stack_calls(ops, x, weights, **options):
    order = torch.arange(len(floats(x)))
    return [
        lambda: ops.stack_encode(x, weights, **options),
        lambda: ops.stack_delta(x, weights, **options),
        lambda: ops.stack_step(x, weights, 0.1, **options),
        lambda: ops.stack_step(x, weights, 0.1, "oja", **options),
        lambda: ops.stack_steps(x, order, 1, weights, 0.1, **options),
    ]


def all_calls(ops, x, weights, **options):
    single = [lambda: ops.wta(x, weights[0], **options), lambda: ops.wta_step(x, weights[0], 0.1, **options)]
    return single + stack_calls(ops, x, weights, **options)


@every_kind
@every_bad_number
def test_bad_point(ops, kind, bad):
    x, weights = stack(kind)
    floats(x)[2, 69] = bad
    for call in all_calls(ops, x, weights):
        with refused(".value[2, 69] is" if kind == "one-hot" else "[2, 69, 0] is", weights):
            call()


@every_kind
@every_bad_number
@pytest.mark.parametrize("number", [0, 2])
def test_bad_weight(ops, kind, bad, number):
    x, weights = stack(kind)
    weights[number][8, 2] = bad
    for call in stack_calls(ops, x, weights):
        with refused(f"weights[{number}][8, 2] is", weights):
            call()


def test_places_are_named_as_the_caller_knows_them(ops):
    x, weight = layer("narrow")
    x[0, 4, 1] = torch.nan
    for points in (x[0].half(), x[0].clone().requires_grad_()):
        with refused("x[4, 1] is nan"):
            ops.wta(points, weight)
    with refused("weight[0, 4, 1] is nan"):
        ops.wta(x[1:2], x[:1])


@every_bad_number
def test_bad_rate_gate_or_residual(ops, bad):
    x, weights = stack()
    spoilt = [torch.zeros_like(weight) for weight in weights]
    spoilt[2][3, 1] = bad
    with refused("lr[1] is", weights):
        ops.stack_step(x, weights, [0.1, bad, 0.1])
    with refused("lr is", weights):
        ops.stack_step(x[:0], weights, bad)
    with refused("b is", weights):
        ops.stack_step(x, weights, 0.1, b=bad)
    with refused("gate[0, 0] is", weights):
        ops.wta_step(x, weights[0], 0.1, gate=torch.full((3, 9), bad))
    with refused("residuals[2][3, 1] is", weights):
        ops.stack_step(x, weights, 0.1, residuals=spoilt)
    with refused("would take weights[2][3, 1]", weights):
        ops.apply_delta(weights, [change + 1 for change in spoilt], 1, 1.0)


@pytest.mark.parametrize("bad", [-1, 11, 2**32])
def test_bad_index(ops, bad):
    x, weights = stack("one-hot")
    x.index[1, 5] = bad
    for call in all_calls(ops, x, weights):
        with refused(f".index[1, 5] is {bad}; it must be from 0 to 10", weights):
            call()


@pytest.mark.parametrize("bad", [-1, 71, 2**32])
def test_bad_length(ops, bad):
    x, weights = stack()
    for call in all_calls(ops, x, weights, lengths=torch.tensor([70, 3, bad])):
        with refused(f"lengths[2] is {bad}; it must be from 0 to 70", weights):
            call()


def test_bad_order_undoes_the_earlier_steps(ops):
    x, weights = stack()
    with refused("order[2] is 3", weights):
        ops.stack_steps(x, [0, 1, 3], 1, weights, 0.1)


def test_outputs_of_another_call(ops):
    x, weight = layer("narrow")
    out = ops.wta(x, weight)
    with refused("out.winner[0, 0] is"):
        ops.wta_delta(x, weight, out._replace(winner=out.winner + 13))
    with refused("out.nearest[0, 0] is"):
        ops.wta_delta(x, weight, out._replace(nearest=out.nearest + 70))
    with refused("out.counts does not add up"):
        ops.wta_delta(x, weight, out, lengths=[70, 70, 3])
    with refused("out.winner has shape [3, 70]; expected [2, 70]"):
        ops.wta_delta(x[:2], weight, out)


@every_kind
@pytest.mark.parametrize("threads", [1, 3])
def test_one_bad_entry_in_what_a_change_is_made_from(kernels, set_threads, kind, threads):
    set_threads(threads)
    (x, weight), lengths = layer(kind, points=900), torch.tensor([60, 0, 50])
    poison_padding(x, lengths)
    out, gate = kernels.wta(x, weight, lengths), torch.ones(3, 13)
    gate[1] = torch.nan  # an empty cloud's is never used
    assert kernels.wta_delta(x, weight, out, gate=gate, lengths=lengths)[0].isfinite().all()
    faults = [
        ("x", floats(x), (2, 49), torch.inf),
        ("x", floats(x), (0, 0), -2e15),
        ("weight[12", weight, 12, torch.nan),
        ("gate[2, 12]", gate, (2, 12), torch.nan),
        ("out.value[2, 49]", out.value, (2, 49), torch.nan),
        ("out.winner[2, 49]", out.winner, (2, 49), -1),
        ("out.winner[0, 59]", out.winner, (0, 59), 13),
        ("out.nearest[2, 12]", out.nearest, (2, 12), 50),
        ("out.counts", out.counts, (1, 12), 1),
        ("lengths[1]", lengths, 1, -1),
    ]
    for name, tensor, place, bad in faults + [("x.index[2, 49]", x[0], (2, 49), 11)] * (kind == "one-hot"):
        good, tensor[place] = tensor[place].clone(), bad
        with refused(name):
            kernels.wta_delta(x, weight, out, gate=gate, lengths=lengths)
        tensor[place] = good


def test_a_step_that_diverges_in_the_last_layer_changes_no_layer(ops):
    x, weights = stack()
    weights[2] *= 1e6
    with refused("the step would take weights[2][", weights):
        ops.stack_step(x, weights, [0.1, 0.1, 1e13])


def test_a_rate_that_diverges_later_undoes_the_whole_call(ops):
    x, (weight, *_) = stack()
    with refused("lower lr", [weight]):
        ops.stack_steps(x, torch.arange(30) % 3, 1, [weight], 1e5, "neaw-ah")


def test_a_value_past_the_limit_between_layers(ops):
    x, weights = stack()
    weights[0] *= 1e10
    with refused("the output of weights[0]", weights):
        ops.stack_step(x * 1e10, weights, 0.1)


def test_a_step_just_inside_the_limit_is_taken(ops):
    weight = torch.tensor([[9.95e14]])
    ops.wta_step(torch.tensor([[9.99e14]]), weight, 0.5, "kmeans")
    assert weight.item() == pytest.approx(9.97e14)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, w: nk.wta(x[0, 0], w), ValueError, "x has shape [3]"),
        (lambda x, w: nk.wta(x[..., :2], w), ValueError, "D = 3, but x has D = 2"),
        (lambda x, w: nk.wta(x, w[:0]), ValueError, "K and D must be from 1"),
        (lambda x, w: nk.wta(x, w.expand(2, -1, -1)), ValueError, "expected [K, D] or [3, K, D]"),
        (lambda x, w: nk.wta(x, w, [1, 2]), ValueError, "lengths has shape [2]"),
        (lambda x, w: nk.wta(x, w.to("meta")), ValueError, "weight is on meta"),
        (lambda x, w: nk.wta(x, w, backend="fast"), ValueError, "backend is 'fast'"),
        (lambda x, w: nk.wta(x, w, backend="cpu:avx9"), ValueError, "not 'avx9'"),
        (lambda x, w: nk.wta(nk.OneHot(x[0].long(), x[0, :2]), w), ValueError, "index has shape"),
        (lambda x, w: nk.wta(x.long(), w), TypeError, "x has dtype torch.int64"),
        (lambda x, w: nk.wta(x.numpy(), w), TypeError, "x is of type ndarray"),
        (lambda x, w: nk.wta(nk.OneHot(x[0], x[0]), w), TypeError, "index has dtype torch.float32"),
        (lambda x, w: nk.wta(x, w, torch.ones(3)), TypeError, "lengths has dtype"),
        (lambda x, w: nk.wta_step(x, w.half(), 0.1), TypeError, "round a step away"),
        (lambda x, w: nk.wta_step(x, w.expand(3, -1, -1), 0.1), ValueError, "expected [K, D]"),
        (lambda x, w: nk.wta_step(x, w[:1].expand(4, 3), 0.1), ValueError, "expanded view"),
        (lambda x, w: nk.wta_step(x, w, 0.1, "hebbian"), ValueError, "rule is 'hebbian'"),
        (lambda x, w: nk.wta_step(x, w, 0.1, "oja", gate=x[..., 0]), ValueError, "the other rules have none"),
        (lambda x, w: nk.wta_step(x, w, 0.1, gate=x[..., 0]), ValueError, "gate has shape [3, 70]; expected [3, 13]"),
        (lambda x, w: nk.wta_step(x, w, 0.1, residual=w[1:]), ValueError, "residuals[0] has shape"),
        (lambda x, w: nk.stack_step(x, [], 0.1), ValueError, "weights is empty"),
        (lambda x, w: nk.stack_step(x, [w, w], 0.1), ValueError, "the layer before it gives D = 13"),
        (lambda x, w: nk.stack_step(x, [w[:3], w[:3]], 0.1), ValueError, "share their memory"),
        (lambda x, w: nk.stack_step(x, [w], [0.1, 0.2]), ValueError, "lr has shape [2]"),
        (lambda x, w: nk.wta_step(x, w, "1e-3"), TypeError, "lr is the string '1e-3'"),
        (lambda x, w: nk.stack_steps(x, [0], 0, [w], 0.1), ValueError, "batch_size is 0"),
        (lambda x, w: nk.stack_steps(x[:0], [0], 1, [w], 0.1), ValueError, "data holds none"),
        (lambda x, w: nk.apply_delta([w], [w.T], 1, 0.1), ValueError, "changes[0] has shape"),
    ],
)
def test_bad_arguments(call, error, message):
    x, weight = layer("narrow")
    with refused(message, [weight], error):
        call(x, weight)


@every_kind
@pytest.mark.parametrize("spoilt", ["x", "weights"])
def test_unchecked_garbage_stays_in_bounds(ops, kind, spoilt):
    x, weights = stack(kind)
    for tensor in [floats(x)] if spoilt == "x" else weights:
        garbage = torch.tensor([torch.nan, -torch.nan, torch.inf, -torch.inf, 3e38])[torch.randint(5, tensor.shape)]
        tensor.copy_(torch.where(torch.rand(tensor.shape) < 0.3, garbage, tensor))
    if kind == "one-hot":
        x.index[:, :4] = torch.tensor([-1, 11, 2**62, -(2**62)])
    options = {"lengths": torch.tensor([2**40, -5, 60]), "check_finite": False}
    out = ops.wta(x, weights[0], **options)
    assert out.winner.min() >= -1 <= out.nearest.min()
    assert out.winner.max() < 9
    assert out.nearest.max() < 70
    stray = out._replace(winner=out.winner * 2**40, nearest=out.nearest - 2**40)
    for rule in ("neaw", "oja"):
        ops.wta_delta(x, weights[0], stray, rule, **options)
    for call in all_calls(ops, x, weights, **options):
        call()
    ops.stack_steps(x, [-7, 2**50], 2, weights, 0.1, **options)
