"""Theorem 1 of the NeAW paper and its corollaries: only the gated rule hands a point to the idle neuron."""

import torch
from hypothesis import assume, given
from hypothesis import strategies as st


@st.composite
def contests(draw):
    """A cloud of one repeated point, a busy neuron and an idle one `ratio` times as far away, and `lr / N`."""
    torch.manual_seed(draw(st.integers(0, 2**20)))
    inputs, points = draw(st.integers(1, 9)), draw(st.integers(1, 20))
    ratio, step = draw(st.floats(1.01, 4)), draw(st.floats(0.01, 0.9))
    point = torch.randn(inputs, dtype=torch.float64)
    directions = torch.nn.functional.normalize(torch.randn(2, inputs, dtype=torch.float64))
    return point.expand(points, -1), point + directions * torch.tensor([[1], [ratio]]), ratio, step


def winner_after_a_step(ops, cloud, weight, step, rule):
    if ops.name == "cuda":  # it has no float64
        cloud, weight = cloud.float(), weight.float()
    assert ops.wta_step(cloud, weight, step * len(cloud), rule).counts.tolist() == [len(cloud), 0]
    return ops.wta(cloud, weight).winner[0]


@given(contests())
def test_neaw_switches_the_winner_exactly_on_the_geometric_condition(ops, contest):
    cloud, weight, ratio, step = contest
    margin = (1 + step) - (1 - step) * ratio
    assume(abs(margin) > 1e-4)
    assert winner_after_a_step(ops, cloud, weight, step, "neaw") == (margin > 0)


@given(contests())
def test_hebbian_learning_keeps_the_winner(ops, contest):
    cloud, weight, _, step = contest
    assert winner_after_a_step(ops, cloud, weight, step, "neaw-h") == 0


@given(contests())
def test_anti_hebbian_learning_keeps_the_winner(ops, contest):
    cloud, weight, _, step = contest
    assert winner_after_a_step(ops, cloud, weight, step, "neaw-ah") == 0
