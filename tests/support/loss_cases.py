"""Batches for the local losses, and the comparison of an op with autograd of its plain loss in float64."""

import torch

from neaw_kernels import losses
from neaw_kernels.losses import reference

LOSSES = ("clapp", "clapp-symmetric", "clapp-random", "simclr", "simclr-headless", "lpl")


def make_case(name, *, shape=(2, 21, 13), pairs=False, table=0, dtype=torch.float64, seed=0):
    """An op's keyword arguments. Groups differ in size and have arbitrary ids; `table` is a number of distinct rows."""
    torch.manual_seed(seed)
    *positions, samples, channels = shape
    case = {"z": torch.randn((table, channels) if table else shape).relu().to(dtype)}
    if table:
        case["rows"] = torch.randint(table, shape[:-1])
    if pairs:
        first = torch.randint(samples, (3 * samples,))
        drawn = torch.stack([first, (first + torch.randint(1, samples, first.shape)) % samples], 1)
        case["positives"] = drawn[:samples]
    else:
        case["groups"] = torch.tensor([-7, 3, 3, 3, 2**40, 5])[torch.randint(6, (samples,))]
    if name.startswith("clapp"):
        predictor = torch.randn(*positions, channels, channels).to(dtype) * 3 / channels
        case["predictor"] = predictor
        if pairs:
            case["negatives"] = drawn[samples:]
        elif name == "clapp-symmetric":
            case.update(predictor=predictor + predictor.mT, symmetric=True)
        elif name == "clapp-random":
            case["random_negatives"] = True
    elif name == "simclr":
        case.update(head=torch.randn(*positions, channels, 5).to(dtype), temperature=0.3)
    elif name == "lpl":
        case.update(variance=0.7, decorrelation=3.0, eps=1e-3)
    return case


def op_of(name):
    return getattr(losses, f"{name.partition('-')[0]}_loss")


def plain_loss(name, case):
    """The loss and the gradients at `z` and the parameter, by autograd in float64."""
    parameter = case.get("predictor", case.get("head"))
    leaves = [t.detach().double().requires_grad_() for t in (case["z"], parameter) if t is not None]
    z = leaves[0][case["rows"]] if "rows" in case else leaves[0]
    z = z if z.ndim == 3 else z[None]
    positives, negatives = case.get("positives"), case.get("negatives")
    if "groups" in case:
        positives, negatives = reference.pairs_of(case["groups"], case.get("random_negatives", False))
    if name.startswith("clapp"):
        loss = reference.clapp(z, leaves[1], positives, negatives)
    elif name.startswith("simclr"):
        loss = reference.simclr(z, None if parameter is None else leaves[1], positives, case.get("temperature", 1.0))
    else:
        loss = reference.lpl(z, positives, case["variance"], case["decorrelation"], case["eps"])
    return [loss.detach(), *torch.autograd.grad(loss, leaves)]


def assert_matches_plain(name, case, backend="auto"):
    got = [tensor for tensor in op_of(name)(**case, backend=backend) if tensor is not None]
    tolerance = 1e-11 if got[0].dtype is torch.float64 else 3e-5
    for ours, plain in zip(got, plain_loss(name, case), strict=True):
        scale = max(plain.abs().max().item(), 1e-3)
        torch.testing.assert_close(ours.double(), plain, rtol=0, atol=tolerance * scale)
