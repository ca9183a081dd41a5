"""The losses as ops: registration, backward, compilation, and bad input."""

import pytest
import torch

from neaw_kernels import losses
from support.loss_cases import LOSSES, make_case, op_of, plain_loss


@pytest.mark.parametrize(
    ("name", "options"), [("clapp", {}), ("simclr", {"table": 5}), ("simclr-headless", {"pairs": True}), ("lpl", {})]
)
def test_opcheck(name, options):
    case = make_case(name, dtype=torch.float32, **options)
    z = case.pop("z").requires_grad_()
    torch.library.opcheck(getattr(torch.ops.neaw, op_of(name).__name__).default, (z,), case)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("table", [0, 5])
def test_backward_hands_out_the_scaled_gradients(name, table):
    case = make_case(name, table=table)
    leaves = [case[key].requires_grad_() for key in ("z", "predictor", "head") if key in case]
    out = op_of(name)(**case)
    assert not out.grad_z.requires_grad
    for ours, plain in zip(torch.autograd.grad(3 * out.loss, leaves), plain_loss(name, case)[1:], strict=True):
        torch.testing.assert_close(ours, 3 * plain)


def test_compiles_into_one_graph():
    case = make_case("lpl")
    z = case.pop("z").requires_grad_()
    torch.compile(lambda z: losses.lpl_loss(z, **case).loss, fullgraph=True, backend="aot_eager")(z).backward()
    torch.testing.assert_close(z.grad, plain_loss("lpl", case | {"z": z})[1])


def test_derivatives_that_do_not_exist_raise():
    case = make_case("lpl")
    z = case.pop("z").requires_grad_()
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(losses.lpl_loss(z, **case).loss, z, create_graph=True)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        losses.lpl_loss(torch.autograd.forward_ad.make_dual(z.detach(), z.detach()), **case)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("options", [{}, {"pairs": True}, {"table": 5}])
def test_inputs_are_left_alone(name, options):
    case = make_case(name, **options)
    op_of(name)(**case)
    torch.testing.assert_close(case, make_case(name, **options), rtol=0, atol=0)


def test_group_ids_changed_in_place_are_counted_again():
    case = make_case("lpl")
    losses.lpl_loss(**case)
    case["groups"][:7] = 99
    torch.testing.assert_close(losses.lpl_loss(**case).loss, plain_loss("lpl", case)[0])


def _with_nan():
    z = torch.ones(2, 21, 13)
    z[1, 4, 2] = torch.nan
    return z


PAIR = torch.tensor([[0, 1]])


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("lpl", {"z": _with_nan()}, ValueError, r"z\[1, 4, 2\] is nan"),
        ("lpl", {"z": torch.ones(21, 13, dtype=torch.int64)}, TypeError, "z has dtype"),
        ("lpl", {"z": torch.ones(21)}, ValueError, "z has shape"),
        ("lpl", {"z": torch.ones(21, 2, 13)}, ValueError, r"groups has shape \[21\]; expected \[2\]"),
        ("lpl", {"z": torch.ones(1, 13), "groups": torch.tensor([0])}, ValueError, "at least two"),
        ("lpl", {"z": torch.randn(21, 13) * 1e13}, ValueError, "overflows"),
        ("lpl", {"groups": torch.ones(21)}, TypeError, "groups has dtype"),
        ("lpl", {"groups": None}, ValueError, "either groups or positives"),
        ("lpl", {"positives": PAIR}, ValueError, "either groups or positives"),
        ("lpl", {"groups": None, "positives": PAIR * 21}, ValueError, r"positives\[0, 1\] is 21"),
        ("lpl", {"groups": None, "positives": PAIR * 0}, ValueError, "with itself"),
        ("lpl", {"groups": None, "positives": PAIR.T}, ValueError, r"expected \[M, 2\]"),
        ("lpl", {"z": torch.ones(5, 13), "rows": torch.full((21,), 5)}, ValueError, r"rows\[0\] is 5"),
        ("lpl", {"eps": 0.0}, ValueError, "eps is 0"),
        ("lpl", {"backend": "gpu"}, ValueError, "backend is 'gpu'"),
        ("lpl", {"backend": "cpu:z80"}, ValueError, "instruction sets"),
        ("lpl", {"backend": "reference"}, ValueError, "losses.reference"),
        ("simclr", {"temperature": 0.0}, ValueError, "temperature"),
        ("simclr", {"head": torch.ones(13, 5)}, ValueError, "head has shape"),
        ("simclr-headless", {"z": torch.ones(50000, 1), "groups": torch.arange(50000)}, ValueError, "the limit is"),
        ("clapp", {"symmetric": True}, ValueError, "differs from its transpose"),
        ("clapp", {"groups": None, "positives": PAIR}, ValueError, "positives and negatives together"),
    ],
)
def test_bad_input_names_its_cause(name, change, error, message):
    with pytest.raises(error, match=message):
        op_of(name)(**make_case(name) | change)
