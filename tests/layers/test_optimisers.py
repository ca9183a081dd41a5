import copy
import gc
import weakref

import pytest
import torch
from torch.testing import assert_close

from neaw import PointEncoder, WTAConv1d, WTAConv2d, WTALayer

MODULES = {
    "layer": (lambda **options: WTALayer(3, 8, **options), (20, 3)),
    "encoder": (lambda **options: PointEncoder(3, (6, 8), **options), (20, 3)),
    "conv1d": (lambda **options: WTAConv1d(2, 8, 3, **options), (2, 20)),
    "conv2d": (lambda **options: WTAConv2d(2, 8, 3, **options).to(memory_format=torch.channels_last), (2, 6, 7)),
}


@pytest.fixture(params=MODULES)
def case(request):
    def build(**options):
        torch.manual_seed(0)
        kind, shape = MODULES[request.param]
        return kind(**options), torch.randn(5, *shape)

    return build


def grads(module):
    return [weight.grad for weight in module.parameters()]


@pytest.mark.parametrize("options", [{}, {"rule": "oja"}, {"gate": lambda counts: 1.0 - counts / 4}])
def test_sgd_under_a_scheduler_takes_the_steps_of_learn(case, options):
    module, x = case(**options)
    learner = copy.deepcopy(module)
    optimiser = torch.optim.SGD(module.requires_grad_(False).parameters(), lr=0.4)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5)
    for lr in (0.4, 0.2, 0.1):
        optimiser.zero_grad()
        module.accumulate_grad(x)
        assert_close(module.state_dict(), learner.state_dict())
        optimiser.step()
        scheduler.step()
        learner.learn(x, lr)
    assert_close(module.state_dict(), learner.state_dict())


def test_scaled_parts_add_up_to_the_whole_batch(case):
    module, x = case()
    whole = copy.deepcopy(module)
    whole.accumulate_grad(x)
    for part in (x[:2], x[:0], x[2:]):
        module.accumulate_grad(part, scale=len(part) / len(x))
    assert_close(grads(module), grads(whole))
    assert all(weight.grad.stride() == weight.stride() for weight in module.parameters())


def test_the_rule_adds_to_a_gradient_from_backward_and_heeds_lengths():
    layer, x, lengths = WTALayer(3, 8), torch.randn(3, 20, 3), torch.tensor([20, 0, 7])
    learner, loss = copy.deepcopy(layer), layer(x, lengths).value.sum()
    (from_loss,) = torch.autograd.grad(loss, layer.weight, retain_graph=True)
    out = layer.accumulate_grad(x, lengths)
    loss.backward()
    assert_close(out, learner.learn(x, 1.0, lengths))
    assert_close(layer.weight.grad, from_loss + layer.weight - learner.weight)


def test_an_error_leaves_every_gradient_as_it_was(case):
    module, x = case(rule="hebb")
    module.accumulate_grad(x)
    before = copy.deepcopy(grads(module))
    for arguments, message in [
        ({"x": x / 0}, "inf"),
        ({"x": x, "scale": torch.nan}, "scale"),
        ({"x": x * 1e12}, "grad"),
    ]:
        with pytest.raises(ValueError, match=message):
            module.accumulate_grad(**arguments)
    assert_close(grads(module), before, rtol=0, atol=0)
    with pytest.raises(TypeError, match="float32"):
        module.half().accumulate_grad(x)


def far_neuron(dtype):
    layer = WTALayer(1, 1, "kmeans", dtype=dtype)
    layer.load_state_dict({"weight": torch.tensor([[1000.0]])})
    return layer, torch.tensor([[1001.0]], dtype=dtype)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"momentum": 0.5, "dampening": 0.1},
        {"momentum": 0.5, "nesterov": True},
        {"weight_decay": 0.003, "maximize": True, "foreach": True},
        {"fused": True, "momentum": 0.5},
    ],
)
def test_sgd_keeps_steps_below_float32_precision(options):
    moved = []
    for dtype in (torch.float32, torch.float64):
        layer, x = far_neuron(dtype)
        optimiser = torch.optim.SGD(layer.parameters(), lr=5e-6, **options)
        for _ in range(40):
            optimiser.zero_grad()
            layer.accumulate_grad(x)
            optimiser.step()
        assert layer.weight.item() != 1000
        moved.append(layer.weight.item() - 1000 + layer.residual.item())
    assert moved[0] == pytest.approx(moved[1], rel=1e-3)


class SignSGD(torch.optim.SGD):
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.data -= 0.125 * weight.grad.sign()


@pytest.mark.parametrize("kind", [torch.optim.Adam, SignSGD])
def test_other_optimisers_take_their_own_steps(kind):
    layer = WTALayer(3, 8, "kmeans")
    layer.accumulate_grad(torch.randn(2, 20, 3))
    plain = layer.weight.detach().clone()
    plain.grad = layer.weight.grad.clone()
    for weight in (layer.weight, plain):
        kind([weight], lr=0.1).step()
    assert torch.equal(layer.weight, plain)


def test_a_layer_that_awaits_a_step_can_be_freed():
    layer, x = far_neuron(torch.float32)
    layer.accumulate_grad(x)
    residual = weakref.ref(layer.residual)
    del layer
    gc.collect()
    assert residual() is None


@pytest.mark.parametrize("case", ["layer", "conv2d"], indirect=True)
def test_a_parametrized_weight_is_refused_since_its_step_would_be_lost(case):
    layer, x = case()
    torch.nn.utils.parametrizations.weight_norm(layer)
    for update in (lambda: layer.learn(x, 0.1), lambda: layer.accumulate_grad(x)):
        with pytest.raises(ValueError, match="parametrization"):
            update()


def test_a_rate_in_the_place_of_the_group_is_refused():
    with pytest.raises(TypeError, match="group is of type float"):
        WTAConv1d(2, 8, 3).accumulate_grad(torch.randn(2, 20), 0.1)
