"""Each loss and its closed-form gradients against autograd of the plain loss."""

import math

import pytest
import torch

from neaw_kernels import losses
from neaw_kernels.backends.cpu import instruction_sets
from neaw_kernels.losses import reference
from support.loss_cases import LOSSES, assert_matches_plain, make_case, op_of


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("table", [0, 5, 30])
@pytest.mark.parametrize("shape", [(2, 21, 13), (9, 40), (2, 1), (3, 16, 16)])
def test_matches_autograd_in_float64(name, pairs, table, shape):
    assert_matches_plain(name, make_case(name, shape=shape, pairs=pairs, table=table))


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("isa", instruction_sets())
def test_every_instruction_set_on_sizes_that_leave_remainders(name, dtype, isa):
    assert_matches_plain(name, make_case(name, shape=(2, 131, 141), dtype=dtype), f"cpu:{isa}")


def test_the_plain_losses_on_a_batch_worked_out_on_paper():
    z = torch.tensor([[[1.0, 0.0], [2.0, 0.0], [0.0, 3.0]]])
    positives, negatives = reference.pairs_of(torch.tensor([0, 0, 1]))
    assert reference.clapp(z, torch.eye(2) / 4, positives, negatives) == pytest.approx(0.5 + 1)
    assert reference.simclr(z, None, positives, 1.0) == pytest.approx(math.log(math.e + 1) - 1)
    assert reference.lpl(z, positives, 1.0, 2.0, 0.0) == pytest.approx(0.5 - math.log(3) / 2 + 2 * 1.5**2)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("table", [0, 5])
@pytest.mark.parametrize("groups", [torch.zeros(21, dtype=torch.int32), torch.arange(21)], ids=["one", "singletons"])
def test_a_mean_over_no_pairs_is_zero(name, table, groups):
    assert_matches_plain(name, make_case(name, table=table) | {"groups": groups})


@pytest.mark.parametrize("name", ["clapp", "simclr", "lpl"])
@pytest.mark.parametrize("table", [0, 5])
def test_an_empty_list_of_pairs(name, table):
    case = make_case(name, pairs=True, table=table)
    assert_matches_plain(name, case | {"positives": case["positives"][:0]})


@pytest.mark.parametrize("name", LOSSES)
def test_silent_samples_and_channels_give_finite_gradients(name):
    case = make_case(name, dtype=torch.float32)
    case["z"][:, 3] = case["z"][:, :, 2] = 0
    assert_matches_plain(name, case)


@pytest.mark.parametrize("table", [0, 30])
def test_a_low_temperature_does_not_overflow(table):
    case = make_case("simclr", table=table, dtype=torch.float32) | {"temperature": 0.005}
    exact = losses.simclr_loss(**case | {"z": case["z"].double()})
    torch.testing.assert_close(losses.simclr_loss(**case).grad_z, exact.grad_z.float(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("table", [0, 5])
def test_lpl_far_from_the_origin(table):
    case = make_case("lpl", table=table, dtype=torch.float32)
    assert_matches_plain("lpl", case | {"z": case["z"] + 30})


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_strided_input_under_autocast_is_computed_in_float32(name, dtype):
    case = make_case(name, dtype=dtype)
    case["z"] = case["z"].transpose(0, 1).contiguous().transpose(0, 1)
    with torch.autocast("cpu"):
        assert op_of(name)(**case).loss.dtype is torch.float32
        assert_matches_plain(name, case)


@pytest.mark.parametrize("table", [0, 70])
def test_a_symmetric_predictor_gets_an_exactly_symmetric_gradient(table):
    case = make_case("clapp-symmetric", shape=(2, 150, 140), table=table, dtype=torch.float32)
    grad = losses.clapp_loss(**case).grad_parameter
    assert torch.equal(grad, grad.mT)


@pytest.mark.parametrize("name", LOSSES)
def test_two_threads_agree_with_the_plain_loss_and_repeat_their_bits(name):
    case, threads = make_case(name, shape=(2, 120, 100), dtype=torch.float32), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert_matches_plain(name, case)
        assert torch.equal(op_of(name)(**case).grad_z, op_of(name)(**case).grad_z)
    finally:
        torch.set_num_threads(threads)
