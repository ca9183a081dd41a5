"""What only real hardware shows: streams, graphs, waits, grid limits and the order of atomics."""

import contextlib

import pytest
import torch

import neaw_kernels as nk
from neaw_kernels import backends
from neaw_kernels.testing import assert_change, assert_outputs
from support.inputs import KINDS, assert_same_bits, copies, each, floats, layer, stack

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
every_kind = pytest.mark.parametrize("kind", KINDS)
both_sums = pytest.mark.parametrize("rule", ["neaw", "oja"])


def train(ops, x, lengths, order, weights, lr, rule):
    """Every op, in the form that does not wait."""
    options = {"lengths": lengths, "check_finite": False}
    out = ops.wta_step(x, weights[0], lr, rule, **options)
    change, clouds = ops.wta_delta(x, weights[0], out, rule, **options)
    ops.apply_delta(weights[:1], [change], clouds, lr, check_finite=False)
    features = ops.stack_step(x, weights, lr, rule, **options)
    ops.stack_steps(x, order, 2, weights, lr, rule, **options)
    return [*out, features, *ops.stack_delta(x, weights, rule, **options)[0], ops.stack_encode(x, weights, **options)]


def inputs(kind):
    x, weights = stack(kind, points=3000)
    return (x, torch.tensor([3000, 0, 1234]), torch.tensor([2, 0, 1])), weights


@contextlib.contextmanager
def waits_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_auto_takes_triton():
    assert backends.choose("auto", torch.device("cuda", 0)) is backends.choose("triton", torch.device("cuda", 0))


@every_kind
@both_sums
def test_work_goes_to_the_current_stream(ops, kind, rule):
    (x, *batch), weights = inputs(kind)
    stepped = copies(weights)
    expected = train(ops, x, *batch, stepped, 0.1, rule)
    late = each(x, torch.zeros_like)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a launch on any other stream would now see zeros
        for target, source in zip(*((late, x) if kind == "one-hot" else ([late], [x])), strict=True):
            target.copy_(source)
        results = train(ops, late, *batch, weights, 0.1, rule)
    torch.cuda.synchronize()
    assert_same_bits(results + weights, expected + stepped)


@every_kind
@both_sums
def test_a_captured_graph_follows_new_data_and_rates(ops, kind, rule):
    batch, weights = inputs(kind)
    lr, eager = torch.tensor(0.1), copies(weights)
    train(ops, *batch, copies(weights), lr, rule)  # compiles and loads the kernels
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = train(ops, *batch, weights, lr, rule)
    for rate in (0.1, 0.3):
        lr.fill_(rate)
        floats(batch[0]).normal_()
        graph.replay()
        assert_same_bits(results + weights, train(ops, *batch, eager, lr, rule) + eager)


@both_sums
def test_unchecked_steps_do_not_wait(ops, rule):
    batch, weights = inputs("narrow")
    rates = torch.tensor([0.1, 0.2, 0.3], device="cpu")
    with waits_forbidden():
        train(ops, *batch, weights, 0.1, rule)
        ops.stack_step(batch[0], weights, rates, rule, check_finite=False)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_another_gpu_than_the_current(ops):
    batch, weights = inputs("narrow")
    there = [tensor.to("cuda:1") for tensor in batch], [weight.to("cuda:1") for weight in weights]
    with torch.device("cuda:1"):  # where new tensors go; the current GPU stays the first
        results = train(ops, *there[0], there[1], 0.1, "neaw")
    assert torch.cuda.current_device() == 0
    assert_same_bits([t.to("cuda:0") for t in results], train(ops, *batch, weights, 0.1, "neaw"))


@every_kind
@pytest.mark.parametrize(("clouds", "points", "neurons"), [(70_000, 3, 5), (1, 40, 70_000), (1, 300_000, 130)])
def test_more_than_65535_of_anything(ops, kind, clouds, points, neurons):
    x, weight = layer(kind, clouds, points, neurons)
    out = ops.wta(x, weight)
    assert_outputs(x, weight, out)
    for rule in ("neaw", "kmeans"):
        change, _ = ops.wta_delta(x, weight, out, rule)
        assert_change(x, weight, out, change, rule=rule)
        for _ in range(5):
            assert_same_bits([*ops.wta(x, weight), ops.wta_delta(x, weight, out, rule)[0]], [*out, change])


def test_tf32_settings_change_nothing(ops):
    x, weight = layer("wide", 2, 1000, 300, 128)
    expected = ops.wta(x, weight)
    torch.set_float32_matmul_precision("medium")
    try:
        assert_same_bits(ops.wta(x, weight), expected)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_compiled_steps_with_cuda_graphs(ops):
    x, weights = stack()
    eager = copies(weights)

    def step(x, weights):
        return nk.stack_step(x, weights, lr, backend=backend, check_finite=False)

    lr, backend = torch.tensor(0.1), ops.name
    for weight in weights:
        torch._dynamo.mark_static_address(weight)
    compiled = torch.compile(step, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        assert_same_bits([compiled(x, weights), *weights], [step(x, eager), *eager])
