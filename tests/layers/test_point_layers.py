import copy

import pytest
import torch

import neaw_kernels as nk
from neaw import PointEncoder, WTALayer


def neaw_by_the_equations(x, weight, lr, a, b):
    x, weight = x.double(), weight.detach().double()
    change = torch.zeros_like(weight)
    for cloud in x:
        distance = (cloud[:, None] - weight).norm(dim=-1)
        for k in range(len(weight)):
            surplus = (distance.argmin(1) == k).sum() * len(weight) - len(cloud)
            gate = a if surplus < 0 else -b if surplus > 0 else 0
            change[k] += gate / len(cloud) * (cloud[distance[:, k].argmin()] - weight[k])
    return (weight + lr * change / len(x)).float()


@pytest.mark.parametrize(("rule", "a", "b"), [("neaw", 1, 1), ("neaw-h", 1, -1), ("neaw-ah", -1, 1)])
def test_learn_follows_the_papers_equations(rule, a, b):
    layer, x = WTALayer(3, 8, rule), torch.randn(3, 24, 3)
    expected, before = neaw_by_the_equations(x, layer.weight, 0.5, a, b), layer(x)
    out = layer.learn(x, 0.5)
    torch.testing.assert_close(layer.weight, expected)
    assert torch.equal(out.winner, before.winner)
    assert not out.value.requires_grad


def test_forward_never_learns_and_layers_chain():
    first, second, x = WTALayer(3, 8), WTALayer(8, 5), torch.randn(2, 16, 3)
    weight = first.weight.clone()
    out = torch.nn.Sequential(first, second).train()(x)
    assert torch.equal(out.value, nk.wta(nk.wta(x, first.weight).code, second.weight).value)
    assert torch.equal(first.weight, weight)


def test_a_gate_function_replaces_neaws():
    layer, x = WTALayer(3, 8, gate=lambda counts: nk.activity_gate(counts, 2.0, 0.5)), torch.randn(3, 20, 3)
    expected = neaw_by_the_equations(x, layer.weight, 0.5, 2.0, 0.5)
    layer.learn(x, 0.5)
    torch.testing.assert_close(layer.weight, expected)


@pytest.mark.parametrize(("kind", "size"), [(WTALayer, 8), (PointEncoder, (8, 6))])
def test_forward_learn_backward_gives_the_gradient_at_the_old_weights(kind, size):
    module = kind(3, size)

    def gradients(module, learn):
        x = torch.randn(2, 16, 3, generator=torch.Generator().manual_seed(1), requires_grad=True)
        out = module(x)
        loss = (out.value + out.winner_dist).sum() if isinstance(module, WTALayer) else out.sum()
        if learn:
            module.learn(x, 2.0)
        return torch.autograd.grad(loss, [x, *module.parameters()])

    torch.testing.assert_close(gradients(copy.deepcopy(module), True), gradients(module, False))


def test_steps_below_float32_precision_add_up():
    layer = WTALayer(1, 1, "kmeans")
    layer.load_state_dict({"weight": torch.tensor([[1000.0]])})
    for _ in range(100):
        layer.learn(torch.tensor([[1001.0]]), 1e-5)
    assert layer.weight.item() == pytest.approx(1000.001, abs=1e-4)


def test_the_residual_is_saved_and_may_be_absent():
    layer, other = WTALayer(3, 8), WTALayer(3, 8)
    layer.learn(torch.randn(2, 16, 3), 1e-3)
    other.load_state_dict(layer.state_dict())
    assert other.residual.any() and torch.equal(other.residual, layer.residual)
    plain = {"weight": layer.weight}
    other.load_state_dict(plain)
    assert not other.residual.any() and list(plain) == ["weight"]


def test_the_two_inits():
    torch.manual_seed(3)
    linear = torch.nn.Linear(64, 128, bias=False).weight
    torch.manual_seed(3)
    torch.testing.assert_close(WTALayer(64, 128).weight, linear)
    norms = WTALayer(64, 128, init="equal-norm").weight.norm(dim=1)
    torch.testing.assert_close(norms, linear.norm(dim=1).mean().expand(128), rtol=0.02, atol=0)
    assert norms.std() < 1e-6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": "bcm"}, "neaw-ah"),
        ({"init": "zeros"}, "equal-norm"),
        ({"rule": "oja", "gate": torch.sign}, "gate"),
        ({"out_features": 0}, "at least 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        WTALayer(**{"in_features": 3, "out_features": 4} | arguments)


@pytest.mark.parametrize("options", [{"rule": rule} for rule in nk.RULE_NAMES] + [{"gate": lambda c: 1.0 - c / 4}])
def test_an_encoder_learns_as_its_layers_do_from_one_forward_pass(options):
    encoder, x, lengths = PointEncoder(3, (6, 7, 9), **options), torch.randn(3, 20, 3), torch.tensor([20, 0, 11])
    x[2, 11:] = torch.nan
    layers, rates, out = copy.deepcopy(encoder.layers), (0.1, 0.2, 0.3), x
    for layer, lr in zip(layers, rates, strict=True):
        out = layer.learn(out, lr, lengths)
    encoder.learn(x, rates, lengths)
    torch.testing.assert_close(encoder.weights, [layer.weight for layer in layers])


def test_features_are_each_neurons_largest_value():
    encoder, x = PointEncoder(3, (6, 9), init="equal-norm"), torch.randn(2, 20, 3)
    out = encoder.layer_outputs(x)[-1]
    dense = torch.nn.functional.one_hot(out.winner, 9) * out.value[..., None]
    torch.testing.assert_close(encoder(x), dense.amax(1))


@pytest.mark.parametrize("gate", [None, nk.activity_gate])
def test_a_bad_batch_leaves_every_layer_untouched(gate):
    encoder, x = PointEncoder(3, (6, 9), gate=gate), torch.randn(2, 20, 3)
    before = copy.deepcopy(encoder.state_dict())
    with pytest.raises(ValueError, match="lr"):
        encoder.learn(x, (0.1, float("nan")))
    x[1, 3, 0] = torch.inf
    with pytest.raises(ValueError, match="inf"):
        encoder.learn(x, 0.1)
    torch.testing.assert_close(encoder.state_dict(), before, rtol=0, atol=0)
