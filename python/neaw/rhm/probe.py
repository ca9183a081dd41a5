"""The linear read-out that judges a representation: multinomial logistic regression."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from neaw.rhm.layers import LinearLayer, standardize_
from neaw.rhm.patches import Codes, cheapest

PENALTY = 1e-5
ITERATIONS = 100


def fit_probe(codes: Codes, objects: Tensor, classes: int) -> LinearLayer:
    """The read-out of all positions of `codes`, fitted by L-BFGS on standardised features."""
    from scipy.optimize import minimize

    table = codes.table.clone()
    mean, scale = standardize_(Codes(table, codes.index))
    features = cheapest(table, codes.index)
    targets = one_hot(objects.to(table.device), classes).T.to(table.dtype).contiguous()
    shape = (codes.index.shape[1], table.shape[1], classes)

    def unpack(flat: np.ndarray) -> tuple[Tensor, Tensor]:
        tensor = torch.from_numpy(flat).to(table)
        return tensor[:-classes].view(shape), tensor[-classes:]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = unpack(flat)
        # With the objects first, the softmax runs along long rows. The floor keeps denormals out of the products.
        log_odds = features.project(weight, bias).T.contiguous().log_softmax(0)
        loss = PENALTY * weight.square().sum() - (log_odds * targets).sum() / len(objects)
        error = log_odds.clamp_(min=-40).exp_().sub_(targets).div_(len(objects))
        gradient = features.weight_gradient(error.T.contiguous(), weight).add_(weight, alpha=2 * PENALTY)
        return loss.item(), torch.cat([gradient.flatten(), error.sum(1)]).cpu().double().numpy()

    start = np.zeros(np.prod(shape) + classes)
    weight, bias = unpack(
        minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x
    )
    weight = weight / scale
    return LinearLayer(weight, bias - mean @ weight.sum(0))


def error_rate(scores: Tensor, objects: Tensor) -> float:
    return (scores.argmax(1).cpu() != objects).double().mean().item()
