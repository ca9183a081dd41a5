import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import neaw_kernels as nk
from neaw import WTAConv1d, WTAConv2d
from neaw_kernels.conv import blockwise, patches
from neaw_kernels.conv.unfolded import Unfolded

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

GEOMETRIES = [
    ((1, 9, 8), {"kernel_size": 3}),
    ((3, 9, 11), {"kernel_size": (2, 3), "stride": (2, 3), "padding": (1, 2)}),
    ((2, 8, 7), {"kernel_size": (4, 2), "padding": "same", "dilation": (1, 3)}),
    ((2, 7, 7), {"kernel_size": 1, "stride": 3, "padding": "valid"}),
    ((2, 3, 4), {"kernel_size": 2, "padding": 4}),
    ((4, 3, 3), {"kernel_size": 3}),
    ((2, 5, 6), {"kernel_size": 3, "padding": (4, 1), "padding_mode": "reflect"}),
    ((2, 5, 6), {"kernel_size": 3, "padding": 2, "stride": 2, "padding_mode": "replicate"}),
    ((2, 5, 6), {"kernel_size": (4, 3), "padding": "same", "padding_mode": "circular"}),
    ((1, 40), {"kernel_size": 4, "padding": "same"}),
    ((3, 41), {"kernel_size": 3, "stride": 2, "dilation": 2, "padding": 3, "padding_mode": "reflect"}),
]
EXACTLY = {"rtol": 0, "atol": 0}


BLOCKS = {"one block": None, "images": 3000, "rows": 400, "parts of rows": 60}


@pytest.fixture(params=[*BLOCKS, "one block, unfolded", "parts of rows, unfolded"])
def blocks(request, monkeypatch):
    """Unfolding is the GPU's path."""
    size, _, unfolded = request.param.partition(", ")
    if unfolded:
        monkeypatch.setattr(blockwise, "kernels_for", Unfolded)
    if BLOCKS[size]:
        monkeypatch.setattr(patches, "CPU_BLOCK", BLOCKS[size])
        monkeypatch.setattr(patches, "LEAST_PATCHES", 1)


def case(image=(2, 6, 7), geometry=None, dtype=torch.float64, **options):
    torch.manual_seed(0)
    kind, geometry = WTAConv1d if len(image) == 2 else WTAConv2d, geometry or {"kernel_size": 3, "padding": 1}
    return kind(image[0], 5, **geometry, **options, dtype=dtype), torch.randn(3, *image, dtype=dtype)


def convolve(layer, x, weight):
    """torch's own convolution, with the layer's geometry."""
    kind = nn.Conv1d if weight.ndim == 3 else nn.Conv2d
    geometry = (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
    conv = kind(layer.in_channels, len(weight), *geometry, bias=False, padding_mode=layer.padding_mode)
    return torch.func.functional_call(conv, {"weight": weight.double()}, x.double())


def unfold(layer, x):
    """`[B, N, D]`, by a convolution with one filter for each entry of a patch."""
    filters = torch.eye(layer.weight[0].numel()).view(-1, *layer.weight.shape[1:])
    return convolve(layer, x.detach(), filters).flatten(2).mT


def distances(layer, x):
    return (unfold(layer, x)[:, :, None] - layer.weight.detach().flatten(1)).norm(dim=-1)


def expected_map(layer, x):
    products = convolve(layer, x, layer.weight)
    return products.relu() * F.one_hot(distances(layer, x).argmin(2), layer.out_channels).mT.reshape(products.shape)


def expected_weight(layer, x, lr):
    clouds, distance, weight = unfold(layer, x), distances(layer, x), layer.weight.detach().flatten(1).double()
    won, size = F.one_hot(distance.argmin(2), len(weight)).bool(), clouds.shape[1]
    surplus = won.sum(1) * len(weight) - size
    gate = layer.gate(won.sum(1)) if layer.gate else layer.a * (surplus < 0) - layer.b * (surplus > 0)
    change = torch.zeros_like(weight)
    for (c, cloud), (k, w) in itertools.product(enumerate(clouds), enumerate(weight)):
        mine = cloud[won[c, :, k]]
        y = (mine @ w).relu()[:, None]
        change[k] += {
            "neaw": gate[c, k] * (cloud[distance[c, :, k].argmin()] - w),
            "hebb": (y * mine).sum(0),
            "oja": (y * (mine - y * w)).sum(0),
            "grossberg": (y * (mine - w)).sum(0),
            "kmeans": (mine - w).sum(0),
        }[layer.rule] / size
    return (weight + lr * change / len(x)).view(layer.weight.shape).to(layer.weight.dtype)


def batch_gate(counts):
    return 1 - counts / (1 + counts.sum(0))


@pytest.mark.parametrize(("image", "geometry"), GEOMETRIES)
def test_the_map_and_its_gradients_are_those_of_a_masked_convolution(image, geometry, blocks):
    layer, x = case(image, geometry)
    inputs = (x.requires_grad_(), layer.weight)
    actual, expected = layer(x), expected_map(layer, x)
    assert_close(actual, expected)
    grad = torch.randn_like(actual)
    assert_close(torch.autograd.grad(actual, inputs, grad), torch.autograd.grad(expected, inputs, grad))


@pytest.mark.parametrize(("image", "geometry"), GEOMETRIES)
@pytest.mark.parametrize("rule", ["neaw", "oja"])
def test_a_step_is_that_of_the_whole_batch_in_any_geometry(image, geometry, rule, blocks):
    layer, x = case(image, geometry, rule=rule)
    expected = expected_weight(layer, x, 0.5)
    layer.learn(x, 0.5)
    assert_close(layer.weight, expected)


@pytest.mark.parametrize(
    "options",
    [{"rule": rule} for rule in nk.RULE_NAMES]
    + [{"a": 2.0, "b": 0.5}, {"gate": batch_gate}, {"gate": lambda c: c < 8}],
)
def test_every_rule_follows_its_equation(options, blocks):
    layer, x = case(dtype=torch.float32, **options)
    expected = expected_weight(layer, x, 0.5)
    layer.learn(x, torch.tensor(0.5))
    assert_close(layer.weight, expected)


def test_compete_gives_the_six_outputs_and_ties_go_to_the_first_patch(blocks):
    layer, x = case((2, 8, 9), {"kernel_size": 2})
    x[1] = 1
    out, distance = layer.compete(x), distances(layer, x)
    assert_close((out.winner_dist, out.winner), tuple(part.view(3, 7, 8) for part in distance.min(2)))
    assert_close((out.nearest_dist, out.nearest), tuple(distance.min(1)))
    assert_close(out.counts, F.one_hot(out.winner, 5).sum((1, 2)))
    assert_close(out.value, expected_map(layer, x).sum(1))
    assert [part.requires_grad for part in out] == [False, True, False, False, False, False]


@pytest.mark.parametrize("options", [{}, {"rule": "kmeans"}, {"gate": batch_gate}])
@pytest.mark.parametrize("shape", [(300, 2, 6, 7), (1, 2, 100, 100), (1, 2, 3, 5000), (1, 2, 20000)])
@pytest.mark.parametrize("blocks", ["one block", "one block, unfolded"], indirect=True)
def test_no_op_holds_more_than_a_block(shape, options, blocks, monkeypatch):
    monkeypatch.setattr(patches, "CPU_BLOCK", 20000)
    sizes = []

    def recording(method):
        return lambda *arguments: sizes.append((copied := method(*arguments)).numel()) or copied

    for name in ("clouds", "_window"):
        monkeypatch.setattr(patches.Patches, name, recording(getattr(patches.Patches, name)))
    layer, _ = case(shape[1:], **options)
    x, saved = torch.randn(shape, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()) or t, lambda t: t):
        features = layer(x)
    features.sum().backward()
    layer.learn(x, 0.1)
    assert max(sizes) <= 20000 < sum(sizes) / 10
    assert max(saved) <= x.numel()


@pytest.mark.parametrize("image", [(2, 6, 7), (2, 12)])
@pytest.mark.parametrize("options", [{}, {"gate": batch_gate}])
def test_a_lone_image_and_an_empty_batch(image, options, blocks):
    layer, x = case(image, **options)
    assert_close(layer(x[0]), layer(x)[0])
    assert_close(list(layer.compete(x[0])), [part[0] for part in layer.compete(x)])
    assert layer(x[:0]).shape == (0, 5, *image[1:])
    layer(x[:0].requires_grad_()).sum().backward()
    expected = expected_weight(layer, x[:1], 0.5)
    layer.learn(x[:0], 0.5)
    layer.learn(x[0], 0.5)
    assert_close(layer.weight, expected)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("formats", [*itertools.product([torch.contiguous_format, torch.channels_last], repeat=2)])
def test_memory_formats_pass_through_as_in_conv2d(channels, formats):
    plain, x = case((channels, 6, 7), dtype=torch.float32)
    layer, laid_out = copy.deepcopy(plain).to(memory_format=formats[0]), x.to(memory_format=formats[1])
    assert_close(layer(laid_out), plain(x), **EXACTLY)
    assert layer(laid_out).stride() == F.conv2d(laid_out, layer.weight, padding=1).stride()
    layer.learn(laid_out, 0.5)
    plain.learn(x, 0.5)
    assert_close(layer.weight, plain.weight)


def test_strided_input():
    layer, _ = case((2, 6, 7), {"kernel_size": 3})
    x = torch.randn(7, 4, 13, 3, dtype=torch.float64).permute(3, 1, 2, 0)[:, ::2, 1::2]
    for strided in (x, x[:1, :1].expand(3, 2, -1, -1)):
        assert_close(layer(strided), expected_map(layer, strided))


@pytest.mark.parametrize("x_dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_the_map_has_the_promoted_dtype(x_dtype, dtype):
    layer, x = case(dtype=dtype)
    x = x.to(x_dtype).requires_grad_()
    with torch.autocast("cpu"):
        features = layer(x)
    assert_close(features, expected_map(layer, x).to(torch.promote_types(x_dtype, dtype)))
    features.sum().backward()
    assert x.grad.any()
    if dtype is torch.bfloat16:
        with pytest.raises(TypeError, match="float32"):
            layer.learn(x, 0.5)
    else:
        expected = expected_weight(layer, x, 0.5)
        layer.learn(x, 0.5)
        assert_close(layer.weight, expected)


def test_second_derivatives():
    layer, x = case((1, 3, 3), {"kernel_size": 2, "padding": 1, "padding_mode": "reflect"})
    call = lambda x, weight: torch.func.functional_call(layer, {"weight": weight}, x)  # noqa: E731
    assert torch.autograd.gradgradcheck(call, (x.requires_grad_(), layer.weight), fast_mode=True)


def test_layers_stack_and_forward_never_learns():
    first, x = case((2, 8, 8), dtype=torch.float32)
    second = WTAConv2d(5, 6, 2)
    network = nn.Sequential(first, nn.MaxPool2d(2), second, nn.ReLU(inplace=True), nn.Flatten()).train()
    before = copy.deepcopy(network.state_dict())
    features = network(x)
    assert_close(features, expected_map(second, F.max_pool2d(expected_map(first, x), 2)).flatten(1).float())
    features.sum().backward()
    assert first.weight.grad.any()
    assert_close(network.state_dict(), before, **EXACTLY)


@pytest.mark.parametrize("options", [{}, {"gate": batch_gate}])
def test_compiled_forward_learn_backward_gives_the_old_gradient_at_any_batch_size(options):
    layer, _ = case(**options)
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    @torch.compile(fullgraph=True, backend=backend)
    def step(x, lr):
        features = layer(x)
        layer.learn(x, lr)
        return features

    torch.compiler.reset()
    for batch, lr in [(2, 0.5), (3, 0.4), (4, 0.3)]:
        x, old = torch.randn(batch, 2, 6, 7, dtype=torch.float64, requires_grad=True), copy.deepcopy(layer)
        features, expected = step(x, lr), expected_map(old, x)
        assert_close(features, expected)
        assert_close(layer.weight, expected_weight(old, x, lr))
        grads = torch.autograd.grad(features.sum(), (x, layer.weight))
        assert_close(grads, torch.autograd.grad(expected.sum(), (x, old.weight)))
    assert len(graphs) <= 2


def test_weights_start_as_those_of_conv2d_and_load_from_it():
    torch.manual_seed(0)
    conv = nn.Conv2d(2, 5, 3, bias=False)
    assert_close(case(dtype=torch.float32)[0].weight, conv.weight)
    layer, x = case(dtype=torch.float32, init="equal-norm")
    assert_close(layer.weight.flatten(1).norm(dim=1), torch.full((5,), 3**-0.5))
    layer.learn(x, 1e-3)
    assert layer.state_dict()["residual"].any()
    layer.load_state_dict(conv.state_dict())
    assert torch.equal(layer.weight, conv.weight) and not layer.residual.any()


@pytest.mark.parametrize("options", [{}, {"rule": "hebb"}, {"gate": batch_gate}])
def test_a_bad_value_is_named_where_the_caller_has_it_and_changes_nothing(options, blocks):
    layer, x = case(**options)
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError, match="lr is nan"):
        layer.learn(x, float("nan"))
    x[2, 1, 5, 4] = torch.nan
    for call in (layer, lambda x: layer.learn(x, 0.5), layer.accumulate_grad):
        with pytest.raises(ValueError, match=r"x\[2, 1, 5, 4\] is nan"):
            call(x)
        with pytest.raises(ValueError, match=r"x\[1, 5, 4\] is nan"):
            call(x[2])
    assert_close(layer.state_dict(), before, **EXACTLY)
    assert layer.weight.grad is None
    layer.weight.data[3, 1, 0, 2] = torch.inf
    with pytest.raises(ValueError, match=r"weight\[3, 1, 0, 2\] is inf"):
        layer.learn(x[:2], 0.5)


@pytest.mark.parametrize(
    ("options", "x", "error", "message"),
    [
        ({}, torch.ones(3, 6, 7, 2), ValueError, r"\[B, 2, H, W\]"),
        ({}, torch.ones(6, 7), ValueError, r"\[2, H, W\]"),
        ({}, torch.ones(2, 2, 7), ValueError, r"kernel spans \[3, 3\]"),
        ({"padding": 2}, torch.ones(2, 0, 7), ValueError, "holds no patch"),
        ({"padding": 3, "padding_mode": "reflect"}, torch.ones(2, 3, 7), ValueError, "reflect padding of 3"),
        ({}, torch.ones(2, 6, 7, dtype=torch.uint8), TypeError, "uint8"),
        ({}, torch.ones(2, 6, 7).numpy(), TypeError, "ndarray"),
        ({}, torch.ones(2, 6, 7, device="meta"), ValueError, "meta"),
        ({}, torch.ones(2, 6, 7).to_sparse(), TypeError, "dense tensor"),
        ({"dtype": torch.complex64}, torch.ones(2, 6, 7), TypeError, "weight has dtype"),
        ({"a": torch.nan}, torch.ones(2, 6, 7), ValueError, "a is nan"),
        ({"gate": lambda counts: None}, torch.ones(2, 6, 7), TypeError, "gate is of type NoneType"),
        ({"gate": lambda counts: counts[0]}, torch.ones(2, 6, 7), ValueError, "gate has shape"),
        ({"gate": lambda counts: counts / 0}, torch.ones(2, 6, 7), ValueError, r"gate\[0, 0\]"),
    ],
)
def test_bad_input_is_named(options, x, error, message):
    with pytest.raises(error, match=message):
        WTAConv2d(2, 5, 3, **options).learn(x, 0.1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kernel_size": (3, 3, 3)}, ValueError, "kernel_size"),
        ({"kernel_size": 2.5}, TypeError, "kernel_size"),
        ({"stride": 0}, ValueError, "stride"),
        ({"dilation": (1, 0)}, ValueError, "dilation"),
        ({"padding": -1}, ValueError, "padding"),
        ({"padding": "full"}, ValueError, "same"),
        ({"padding": "same", "stride": 2}, ValueError, "stride of 1"),
        ({"padding_mode": "wrap"}, ValueError, "circular"),
        ({"out_channels": 0}, ValueError, "at least 1"),
        ({"in_channels": 2.0}, TypeError, "in_channels is 2.0"),
        ({"gate": torch.ones(5)}, TypeError, "expected a function"),
        ({"rule": "bcm"}, ValueError, "kmeans"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        WTAConv2d(**{"in_channels": 2, "out_channels": 5, "kernel_size": 3} | arguments)
