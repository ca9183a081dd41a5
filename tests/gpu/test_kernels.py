"""The GPU kernels' own boundaries, which the equivalence suite's small inputs do not reach."""

import pytest
import torch

import neaw_kernels as nk
from neaw_kernels import backends, diagnosis, engine
from neaw_kernels.backends.cuda import NotCoveredError
from neaw_kernels.rules import RULES, Rule
from neaw_kernels.structures import Points, Update
from neaw_kernels.testing import assert_change, assert_outputs
from support.gpus import GPUS
from support.inputs import KINDS, assert_same_bits, copies, each, floats, layer, stack, with_floats

every_kind = pytest.mark.parametrize("kind", KINDS)


def check(ops, x, weight, lengths=None, rules=()):
    out = ops.wta(x, weight, lengths)
    assert_outputs(x, weight, out, lengths)
    for rule in rules:
        assert_change(x, weight, out, ops.wta_delta(x, weight, out, rule)[0], rule=rule)
    return out


def only(ops, name):
    if ops.name != name:
        pytest.skip(f"concerns the {name} backend")


@every_kind
def test_neurons_that_fill_whole_chunks_beside_others_that_win_little(ops, kind):
    x, weight = layer(kind, 2, 700, 5)
    weight = torch.nn.functional.normalize(weight) * torch.tensor([[4], [0.1], [4], [0.1], [4]])
    out = check(ops, x, weight, torch.tensor([700, 650]), ["oja", "kmeans"])
    assert out.counts.sum(0).max() >= 2 * 256


@every_kind
def test_more_clouds_than_a_tile_of_terms(ops, kind):
    check(ops, *layer(kind, 35 if ops.name == "triton" else 131, 2, 3), rules=["neaw"])


def test_one_hot_change_of_more_columns_than_a_tile(ops):
    x, weight = layer("one-hot", 2, 50, 3, 1100)
    x.index[:, :3] = torch.tensor([1023, 1024, 1099])
    check(ops, x, weight, rules=["neaw", "grossberg"])


@every_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tiles_that_improve_on_no_neuron_are_skipped_and_ties_are_not(ops, kind, dtype):
    x, weight = layer(kind, 1, 130, 4, dtype=dtype)
    far = with_floats(x, floats(x).abs() + 50)
    parts = [far, x, far, far, x]
    cloud = (
        nk.OneHot(*(torch.cat(t, 1) for t in zip(*parts, strict=True))) if kind == "one-hot" else torch.cat(parts, 1)
    )
    assert torch.equal(check(ops, cloud, weight).nearest, ops.wta(x, weight).nearest + 130)


@every_kind
def test_float64_tells_apart_what_float32_cannot_across_tiles(ops, kind):
    x, weight = layer(kind, 1, 1, 1, dtype=torch.float64)
    x = each(with_floats(x, floats(x).abs() + 1), lambda t: t.repeat_interleave(300, 1))
    floats(x)[0, 290] *= 1 - 1e-9
    weight = -weight.abs().repeat(200, 1)
    weight[190] *= 1 - 1e-9
    out = ops.wta(x, weight)
    assert (out.winner == 190).all()
    assert (out.nearest == 290).all()


@pytest.mark.parametrize("inputs", [128, 2048])
def test_near_ties_on_the_matrix_units(ops, inputs):
    """Every product is positive, so truncation errors add up, and rivals differ by about the tolerance."""
    direction = torch.rand(inputs) + 0.5
    rivals = direction * (1 + 3e-3 * torch.randn(30, inputs))
    x = direction * (1 + 3e-3 * torch.randn(1, 100, inputs))
    check(ops, x, torch.cat([rivals, -rivals]))


def test_rows_of_very_different_sizes_keep_their_precision(ops):
    x, weight = layer("wide", 1, 100, 20)
    x[0, :2] *= 1e12
    far = torch.tensor([[2.0**40], [7e4], [-(2.0**40)], [-7e4]])  # a float32 mean of these is far from 0
    weight = torch.cat([far * weight[:1], weight])
    out = ops.wta(x, weight)
    assert torch.equal(out.winner[0, 2:], nk.wta(x, weight, backend="reference").winner[0, 2:])


@pytest.mark.parametrize("capability", GPUS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_tiles_of_each_gpu(ops, monkeypatch, capability, kind):
    only(ops, "triton")
    if not ops.emulated or (kind != "wide" and capability != 90):
        pytest.skip("covered by the other cases")
    from neaw_kernels.backends.triton import tiles

    monkeypatch.setattr(tiles, "gpu", lambda _: tiles.Gpu(1, GPUS[capability][1]))
    check(ops, *layer(kind, 1, 140, 70, 70 if kind == "wide" else None))
    if capability == 90:
        check(ops, *layer(kind, 2, 300, 2), rules=["neaw", "oja"])


def test_winners_of_the_papers_trained_network_equal_float64s(ops):
    with torch.device("cpu"):
        data = torch.nn.functional.normalize(torch.randn(16, 128, 3), dim=2) * torch.rand(16, 1, 3)
        weights = [torch.nn.Linear(d, k, bias=False).weight.detach() for d, k in ((3, 64), (64, 128), (128, 1024))]
        nk.stack_steps(data, torch.arange(1600) % 16, 4, weights, 0.15)
    x = data[:2].to(ops.device)
    for weight in (weight.to(ops.device) for weight in weights):
        out = check(ops, x, weight)
        assert (out.counts.sum(0) > 0).sum() > 10
        assert (out.winner == nk.wta(x, weight.double(), backend="reference").winner).float().mean() >= 0.99
        x = out.code


def test_sound_input_takes_the_fused_path(ops, monkeypatch):
    x, weights = stack(widths=(9, 5))
    lengths = torch.tensor([70, 0, 9])
    x[1] = torch.nan
    monkeypatch.setattr(type(backends.choose(ops.name, x.device)), "assign", lambda *_: pytest.fail("declined"))
    ops.wta(x, weights[0], lengths)
    ops.wta_step(x, weights[0], 0.1, lengths=lengths)
    ops.stack_encode(x, weights, lengths)
    ops.stack_delta(x, weights, lengths=lengths)
    ops.stack_step(x, weights, 0.1, "hebb", lengths=lengths)
    ops.stack_steps(x, [2, 1], 1, weights, 0.1, lengths=lengths)


def test_running_out_of_memory_in_a_later_layer_changes_no_layer(ops, monkeypatch):
    only(ops, "triton")
    from neaw_kernels.backends.triton import layer

    def change_the_first(points, *arguments, change=layer.change):
        if points.index is not None:
            raise torch.OutOfMemoryError
        change(points, *arguments)

    monkeypatch.setattr(layer, "change", change_the_first)
    x, weights = stack()
    before = copies(weights)
    with pytest.raises(torch.OutOfMemoryError):
        ops.stack_step(x, weights, 0.1)
    assert_same_bits(weights, before)


class OnTheDevice(torch.Tensor):
    """Where the CPU stands in for a GPU, this is how a rate comes to be passed by address."""

    is_cpu = False


@pytest.mark.parametrize("rates", [0.25, [0.5, 0.25]])
def test_a_rate_on_the_device_is_read_there(ops, rates):
    x, weights = stack(widths=(9, 5))
    expected, update = copies(weights), Update(weights, None, torch.tensor(rates).as_subclass(OnTheDevice))
    ops.stack_step(x, expected, rates)
    engine.stack_step(backends.choose(ops.name, x.device), Points(x, None, None), update, Rule(*RULES["neaw"]), True)
    assert_same_bits(weights, expected)


def test_the_doctors_check(ops):
    with torch.device("cpu"):
        diagnosis.check_backend(ops.name, ops.device)


def test_checks_change_no_result(ops):
    x, weights = stack(widths=(9, 5))
    unchecked = copies(weights)
    features = ops.stack_step(x, unchecked, 0.1, check_finite=False)
    assert_same_bits([ops.stack_step(x, weights, 0.1), *weights], [features, *unchecked])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stack(dtype=torch.float64), "computes in float32, not torch.float64"),
        (lambda: (torch.randn(2, 5, 33), [torch.randn(4, 33)]), "dense input up to D = 32, not D = 33"),
        (lambda: stack(widths=(4,) * 9), "up to 8 layers, not 9"),
    ],
    ids=["float64", "wide", "deep"],
)
def test_what_is_not_covered_is_refused_by_name(ops, make, message):
    only(ops, "cuda")
    x, weights = make()
    before = copies(weights)
    with pytest.raises(NotCoveredError, match=f"{message}; backend 'triton' covers"):
        nk.stack_step(x, weights, 0.1, backend="cuda")
    assert_same_bits(weights, before)
