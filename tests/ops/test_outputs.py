"""One layer's six outputs."""

import pytest
import torch
from hypothesis import given

import neaw_kernels as nk
from neaw_kernels.testing import assert_outputs
from support.inputs import KINDS, assert_same_bits, each, floats, layer, layers, poison_padding, with_floats

pytestmark = pytest.mark.filterwarnings("error")
every_kind = pytest.mark.parametrize("kind", KINDS)


def check(ops, x, weight, lengths=None):
    out = ops.wta(x, weight, lengths)
    assert_outputs(x, weight, out, lengths)
    return out


@given(layers())
def test_any_shape(ops, case):
    check(ops, *case)


@every_kind
@pytest.mark.parametrize("size", [1, 15, 16, 17, 31, 33, 63, 64, 65, 255, 257])
def test_sizes_around_a_tile(ops, kind, size):
    check(ops, *layer(kind, 1, points=size, neurons=size))


@pytest.mark.parametrize("kind", ["wide", "one-hot"])
@pytest.mark.parametrize("inputs", [5, 7, 8, 9, 16, 17, 255, 256, 257, 1030])
def test_widths_around_a_tile(ops, kind, inputs):
    check(ops, *layer(kind, 1, 40, 14, inputs))


@every_kind
@pytest.mark.parametrize("points", [4095, 4096, 4097, 9000])
def test_clouds_of_several_chunks(kernels, kind, points):
    x, weight = layer(kind, 3, points, 20)
    check(kernels, x, weight, torch.tensor([points, min(points, 4096), 5]))


@pytest.mark.parametrize("kind", ["wide", "one-hot"])
def test_very_wide_input(kernels, kind):
    check(kernels, *layer(kind, 1, 50, 7, 70_000))


@pytest.mark.parametrize("inputs", [3, 16, 300])
@pytest.mark.parametrize(("offset", "scale"), [(1000, 1), (-1e6, 10), (0, 1e-12), (0, 1e14)])
def test_data_far_from_the_origin_or_at_any_scale(ops, inputs, offset, scale):
    x, weight = layer("wide", 1, 200, 50, inputs)
    check(ops, x * scale + offset, weight * scale + offset)


def test_one_far_neuron_does_not_blur_the_others(ops):
    x, weight = layer("wide", 1, 200, 50)
    weight[0] = 1e4
    check(ops, x, weight)


@every_kind
def test_small_integers_tie_to_the_lowest_index(ops, kind):
    x, weight = layer(kind, 2, 300, 90, {"narrow": 2, "wide": 5, "one-hot": 4}[kind])
    x, weight = with_floats(x, (floats(x) * 2).round()), (weight * 2).round()
    out, exact = check(ops, x, weight), nk.wta(x, weight.double(), backend="reference")
    assert_same_bits([out.winner, out.nearest, out.counts], [exact.winner, exact.nearest, exact.counts])


@every_kind
def test_equal_neurons_and_points_in_different_tiles_tie_to_the_first(ops, kind):
    x, weight = layer(kind, 1, 101, 101)
    repeats = 3 if ops.emulated else 45
    out = check(ops, each(x, lambda t: torch.cat([t] * repeats, 1)), weight.repeat(3, 1))
    assert out.winner.max() < 101
    assert out.nearest.max() < 101


@every_kind
def test_collapsed_data(ops, kind):
    x, weight = layer(kind, 1, 1, 40)
    out = check(ops, each(x, lambda t: t.expand(2, 100, *t.shape[2:])), weight)
    assert out.counts.max() == 100
    assert (out.nearest == 0).all()
    assert (check(ops, layer(kind)[0], torch.zeros_like(weight)).winner == 0).all()


def test_one_hot_zeros_are_one_vector(ops):
    x, weight = layer("one-hot")
    out = check(ops, nk.OneHot(x.index, x.value * 0), weight)  # both 0 and -0
    assert (out.winner == weight.norm(dim=1).argmin()).all()
    assert (out.nearest == 0).all()


def test_one_hot_group_in_which_every_point_has_its_own_winner(ops):
    grid = torch.linspace(-1, 1, 200)
    x = nk.OneHot(torch.zeros(1, 200, dtype=torch.int64), grid[torch.randperm(200)][None] + 1e-3)
    assert (check(ops, x, grid[:, None]).counts == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_hot_groups_whose_ranges_all_cover_every_neuron(kernels, dtype):
    """No bound rules a group out. Values and weights are multiples of 1/32, so ties are many and exact."""
    x = nk.OneHot(torch.randint(20, (2, 300)), torch.randint(-400, 400, (2, 300)).to(dtype) / 32)
    weight = (torch.arange(-20, 21)[:, None] + torch.randint(2, (41, 20))).to(dtype) / 32
    out, exact = check(kernels, x, weight), nk.wta(x, weight.double(), backend="reference")
    assert_same_bits([out.winner, out.nearest], [exact.winner, exact.nearest])


def test_few_one_hot_points_where_every_neuron_can_win(kernels):
    """Halfway between two neurons a point ties, and alone it has the winner that it has in a crowd."""
    weight = (torch.randperm(200)[:, None] - 100).expand(-1, 4) / 4
    x = nk.OneHot(torch.randint(4, (1, 600)), torch.randint(-200, 200, (1, 600)) / 2)
    few = each(x, lambda t: t[:, :40])
    exact = nk.wta(x, weight.double(), backend="reference").winner
    assert_same_bits([check(kernels, few, weight).winner, kernels.wta(x, weight).winner], [exact[:, :40], exact])


def test_one_hot_values_in_a_tight_cluster_beside_outliers(ops):
    x, _ = layer("one-hot", 1, 500, inputs=2)
    x = nk.OneHot(x.index, 1 + 1e-3 * x.value)
    x.value[0, :2] = torch.tensor([-1e9, 1e9])
    check(ops, x, torch.eye(2).repeat(20, 1) + 1e-3 * torch.randn(40, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_hot_distance_to_an_almost_equal_neuron(ops, dtype):
    weight = (torch.eye(6) * 3 + 1e-9 * torch.randn(6, 6)).to(dtype)
    out = check(ops, nk.OneHot(torch.arange(6)[None], weight.diagonal()[None]), weight)
    assert (out.winner_dist > 0).all()


@every_kind
def test_padding_is_ignored(ops, kind):
    x, weight = layer(kind, 3, 5)
    lengths = torch.tensor([3, 0, 2])
    poison_padding(x, lengths)
    out = check(ops, x, weight, lengths)
    assert out.counts.sum(1).tolist() == [3, 0, 2]
    assert_same_bits(ops.wta(x, weight, [3, 0, 2]), out)


@every_kind
@pytest.mark.parametrize(("clouds", "points"), [(0, 5), (2, 0), (0, 0)])
def test_no_clouds_or_no_points(ops, kind, clouds, points):
    out = check(ops, *layer(kind, clouds, points, 4))
    assert [tuple(tensor.shape) for tensor in out] == 3 * [(clouds, points)] + 3 * [(clouds, 4)]


@every_kind
def test_one_cloud_without_a_batch(ops, kind):
    x, weight = layer(kind, 1)
    assert_same_bits(ops.wta(each(x, lambda t: t[0]), weight), [t[0] for t in ops.wta(x, weight)])


@every_kind
def test_a_set_of_weights_for_each_cloud(ops, kind):
    x, weight = layer(kind)
    check(ops, x, torch.randn(3, *weight.shape) + torch.arange(3)[:, None, None], torch.tensor([70, 0, 9]))


@every_kind
@pytest.mark.parametrize("x_dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("weight_dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_dtypes(ops, kind, x_dtype, weight_dtype):
    x, weight = layer(kind, 1, 20)
    out = check(ops, with_floats(x, floats(x).to(x_dtype)), weight.to(weight_dtype))
    real = torch.float64 if torch.float64 in (x_dtype, weight_dtype) else torch.float32
    assert [t.dtype for t in out] == [torch.int64, real, real, torch.int64, torch.int64, real]


@every_kind
@pytest.mark.parametrize(
    "layout",
    [
        lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
        lambda t: t.repeat_interleave(2, -1)[..., 1::2],
        lambda t: t[:1].expand_as(t),
        lambda t: torch.cat([t.flatten()[:1], t.flatten()])[1:].view_as(t),
    ],
    ids=["transposed", "strided", "expanded", "unaligned"],
)
def test_any_strides(ops, kind, layout):
    x, weight = layer(kind)
    x, weight = each(x, layout), layout(weight)
    assert_same_bits(check(ops, x, weight), ops.wta(each(x, torch.Tensor.contiguous), weight.contiguous()))


@every_kind
def test_autocast_changes_nothing(ops, kind):
    x, weight = layer(kind)
    plain, cast = weight.clone(), weight.clone()
    expected = ops.wta_step(x, plain, 0.1, "oja")
    with torch.autocast(ops.device.type, torch.bfloat16):
        assert_same_bits([*ops.wta(x, weight), *ops.wta_step(x, cast, 0.1, "oja"), cast], [*expected, *expected, plain])


def test_offsets_past_two_to_the_31(kernels):
    x = torch.empty(2**11 + 1, 2**10, 2**10)  # 8 GiB of addresses; only the last cloud is ever touched
    lengths = torch.zeros(len(x), dtype=torch.int64)
    lengths[-1] = 50
    x[-1, :50] = torch.randn(50, 2**10)
    weight = torch.randn(7, 2**10)
    stepped, expected = weight.clone(), weight.clone()
    out = kernels.wta_step(x, stepped, 0.5, lengths=lengths)
    alone = kernels.wta_step(x[-1, :50].clone(), expected, 0.5)
    assert_same_bits([out.winner[-1, :50], out.nearest[-1], stepped], [alone.winner, alone.nearest, expected])
