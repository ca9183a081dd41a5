"""The reference, and the checks built on it, against the equations written out with Python loops."""

import math

import pytest
import torch

import neaw_kernels as nk
from neaw_kernels.testing import assert_change, assert_outputs
from support.inputs import KINDS, RULES, layer, poison_padding


def by_hand(cloud, weight, rule, a, b):
    n, neurons = len(cloud), range(len(weight))
    winner = [min(neurons, key=lambda k, x=x: math.dist(x, weight[k])) for x in cloud]
    value = [max(0.0, float(x @ weight[k])) for x, k in zip(cloud, winner, strict=True)]
    nearest = [min(range(n), key=lambda i, w=w: math.dist(cloud[i], w)) for w in weight]
    change = torch.zeros_like(weight)
    for k, w in enumerate(weight):
        wins = winner.count(k) * len(weight)
        if rule == "neaw":
            change[k] = (a if wins < n else -b if wins > n else 0) / n * (cloud[nearest[k]] - w)
            continue
        for x, y, won in zip(cloud, value, winner, strict=True):
            terms = {"hebb": y * x, "oja": y * (x - y * w), "grossberg": y * (x - w), "kmeans": x - w}
            change[k] += (won == k) * terms[rule] / n
    return winner, value, nearest, change


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", KINDS)
def test_reference_follows_the_equations(kind, rule):
    x, weight = layer(kind, clouds=3, points=12, neurons=4, dtype=torch.float64)
    dense = x if kind != "one-hot" else torch.eye(weight.shape[1], dtype=torch.float64)[x.index] * x.value[..., None]
    lengths = torch.tensor([12, 0, 8])
    poison_padding(x, lengths)
    stepped, expected = weight.clone(), weight.clone()
    out = nk.wta_step(x, stepped, 0.3, rule, 0.7, 1.9, lengths, backend="reference")
    for cloud, n in ((0, 12), (2, 8)):
        winner, value, nearest, change = by_hand(dense[cloud, :n], weight, rule, 0.7, 1.9)
        assert out.winner[cloud, :n].tolist() == winner
        assert out.value[cloud, :n].tolist() == pytest.approx(value)
        assert out.nearest[cloud].tolist() == nearest
        expected += 0.3 * change / 2
    torch.testing.assert_close(stepped, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("field", nk.WTAOutput._fields)
@pytest.mark.parametrize("kind", KINDS)
def test_the_checks_notice_one_wrong_output(kind, field):
    x, weight = layer(kind)
    out = nk.wta(x, weight, backend="reference")
    assert_outputs(x, weight, out)
    tensor = getattr(out, field)
    tensor[1, 2] += 1e-3 if tensor.is_floating_point() else 1
    with pytest.raises(AssertionError):
        assert_outputs(x, weight, out)


def test_the_checks_notice_one_missing_point_in_a_change():
    x, weight = layer("wide")
    out = nk.wta(x, weight)
    change, _ = nk.wta_delta(x, weight, out, "kmeans")
    x[0, 0] = weight[out.winner[0, 0]]
    with pytest.raises(AssertionError):
        assert_change(x, weight, out, change, rule="kmeans")
