import numpy as np
import pytest
import torch
from torch.testing import assert_close

import neaw_kernels as nk
from neaw_kernels.backends.cpu import instruction_sets

every_backend = pytest.mark.parametrize("backend", ["reference", *(f"cpu:{name}" for name in instruction_sets())])
RADII = (0.3, 1.0)


def by_definition(cloud, radii, sample=4096):
    points = cloud.double().numpy()
    neighbours = points[:: max(1, -(-len(points) // sample))]
    out = np.zeros((len(points), len(radii), 10))
    for scale, radius in enumerate(radii):
        offsets = (neighbours - points[:, None]) / radius
        weights = np.maximum(0, 1 - (offsets**2).sum(2))
        shares = weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)
        mean = np.einsum("pn,pna->pa", shares, offsets)
        centred = offsets - mean[:, None]
        covariance = np.einsum("pn,pna,pnb->pab", shares, centred, centred)
        mass = weights.sum(1) / max(1, len(neighbours))
        out[:, scale] = np.column_stack([mass, mean, covariance[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]])
    return torch.from_numpy(out).to(cloud.dtype)


@every_backend
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ragged_clouds_far_from_the_origin_match_the_definition(backend, dtype):
    x, lengths = torch.rand(5, 131, 3, dtype=dtype) + 100, torch.tensor([131, 0, 1, 64, 17])
    expected = torch.zeros(5, 131, 2, 10, dtype=dtype)
    for cloud, length, out in zip(x, lengths, expected, strict=True):
        out[:length] = by_definition(cloud[:length], RADII)
        cloud[length:] = torch.nan
    assert_close(nk.local_moments(x, RADII, lengths, backend=backend), expected)


@every_backend
def test_a_large_cloud_takes_a_sample_as_neighbours(backend):
    x = torch.rand(3, 2100, dtype=torch.float64).T  # strided, and longer than one task
    expected = by_definition(x, RADII, sample=50)
    assert (expected[:, 0, 0] == 0).any(), "some points are to have no neighbour"
    assert_close(nk.local_moments(x, RADII, sample=50, backend=backend), expected)


@every_backend
@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3), (2, 70, 3)])
def test_no_points_or_equal_ones_have_no_extent(backend, shape):
    expected = torch.zeros(*shape[:2], 2, 10)
    expected[..., 0] = 1
    assert_close(nk.local_moments(torch.ones(shape), RADII, backend=backend), expected)


def test_the_cpu_gives_the_same_bits_on_any_number_of_threads():
    x, before, results = torch.rand(5, 200, 3), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(nk.local_moments(x, RADII))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*results)


def test_half_precision_is_summed_in_float32_and_the_result_detached():
    x = torch.rand(2, 40, 3).bfloat16().requires_grad_()
    moments = nk.local_moments(x, RADII)
    assert not moments.requires_grad
    assert_close(moments, nk.local_moments(x.float(), RADII))


def test_the_op_is_registered_rightly():
    arguments = (torch.rand(2, 9, 3), RADII, torch.tensor([9, 4]))
    torch.library.opcheck(torch.ops.neaw.local_moments, arguments, test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": torch.ones(4, 2)}, r"\[B, N, 3\]"),
        ({"x": torch.full((1, 4, 3), torch.nan)}, "(?i)nan"),
        ({"radii": []}, "radii"),
        ({"radii": [0.0]}, "radii"),
        ({"radii": [float("nan")]}, "radii"),
        ({"lengths": torch.tensor([5])}, "lengths"),
        ({"sample": 0}, "sample"),
        ({"backend": "triton"}, "backend"),
        ({"backend": "cpu:sse9"}, "sse9"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        nk.local_moments(**{"x": torch.ones(1, 4, 3), "radii": RADII} | changes)
