"""The ops as torch.library and torch.compile see them."""

import pytest
import torch
from torch.testing import assert_close

import neaw_kernels as nk
from support.inputs import assert_same_bits, copies, floats, layer, stack


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def op_arguments(kind):
    x, weights = stack(kind, points=9, widths=(4, 5))
    index, lengths = (x.index, torch.tensor([9, 0, 4])) if kind == "one-hot" else (None, None)
    out, lr = list(torch.ops.neaw.wta(floats(x), weights[0], index, lengths)), torch.tensor(0.1)
    x, residuals = floats(x), [torch.zeros_like(weight) for weight in weights]
    live_x, *live_weights = (tensor.requires_grad_() for tensor in copies([x, *weights]))
    extra = kind == "one-hot"
    return {
        "wta": (live_x, live_weights[0], index, lengths),
        "wta_step": (x, weights[0], lr, index, lengths, "neaw", 1.0, 2.0, None, residuals[0] if extra else None),
        "wta_delta": (x, weights[0], out, index, lengths, "oja"),
        "stack_encode": (live_x, live_weights, index, lengths),
        "stack_step": (x, weights, lr, index, lengths, "neaw", 1.0, 1.0, residuals if extra else None),
        "stack_delta": (x, weights, index, lengths),
        "stack_steps": (x, torch.tensor([2, 0, 1]), 2, weights, lr, index, lengths),
        "apply_delta": (weights, copies(weights), torch.tensor(2), lr, residuals if extra else None),
    }


@pytest.mark.parametrize("kind", ["narrow", "one-hot"])
@pytest.mark.parametrize("name", list(op_arguments("narrow")))
def test_opcheck(name, kind):
    torch.library.opcheck(getattr(torch.ops.neaw, name).default, op_arguments(kind)[name])


def test_opcheck_of_one_cloud():
    x, weights = stack(clouds=1)
    for op, arguments in (("wta", weights[0]), ("stack_encode", weights), ("stack_delta", weights)):
        torch.library.opcheck(getattr(torch.ops.neaw, op).default, (x[0], arguments))


def use_every_op(x, lengths, order, weights, residuals, lr):
    out = nk.wta_step(x, weights[0], lr, lengths=lengths)
    second = nk.wta(out.code, weights[1], lengths)
    change, clouds = nk.wta_delta(out.code, weights[1], second, gate=nk.activity_gate(second.counts, 2.0))
    nk.apply_delta(weights[1:2], [change], clouds, lr, residuals[1:2])
    features = nk.stack_step(x, weights, [lr, 2 * lr, lr], "oja", lengths=lengths, residuals=residuals)
    nk.stack_steps(x, order, 2, weights, lr, lengths=lengths)
    return features, nk.stack_delta(x, weights)[0][2], nk.stack_encode(x, weights, lengths)


@torch.no_grad()
def test_one_graph_serves_new_shapes_and_rates():
    _, weights = stack()
    weights = [torch.nn.Parameter(weight) for weight in weights]
    residuals = [torch.zeros_like(weight) for weight in weights]
    eager_weights, eager_residuals = copies(weights), copies(residuals)
    compiled = torch.compile(use_every_op, fullgraph=True, dynamic=True)
    for clouds, points, lr in ((4, 50, 0.1), (5, 21, 0.2), (7, 300, 0.3)):
        inputs = torch.randn(clouds, points, 3), torch.randint(points, (clouds,)), torch.randperm(clouds)
        expected = use_every_op(*inputs, eager_weights, eager_residuals, lr)
        with torch.compiler.set_stance("default" if lr == 0.1 else "fail_on_recompile"):
            assert_same_bits(compiled(*inputs, weights, residuals, lr), expected)
        assert_same_bits(weights + residuals, eager_weights + eager_residuals)


def test_forward_learn_backward_under_inductor():
    def forward_and_learn(x, weights):
        out = nk.wta(x, weights[0])
        loss = out.value.sum() + out.nearest_dist.sum() + nk.stack_encode(x, weights).sum()
        nk.stack_step(x, weights, 50.0)
        return loss

    x, weights = stack(widths=(9, 17))
    results = []
    for function in (forward_and_learn, torch.compile(forward_and_learn, fullgraph=True)):
        leaves = [torch.nn.Parameter(tensor) for tensor in copies([x, *weights])]
        function(leaves[0], leaves[1:]).backward()
        results.append([*leaves, *(leaf.grad for leaf in leaves)])
    assert_close(*results)


def test_checks_survive_compilation():
    x, weight = layer("narrow")
    x[0, 1, 2] = torch.nan
    with pytest.raises(Exception, match=r"x\[0, 1, 2\] is nan"):
        torch.compile(lambda x: nk.wta(x, weight).value, backend="aot_eager", fullgraph=True)(x)
