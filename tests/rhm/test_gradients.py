"""Each rule's update against autograd, or against its equation on dense tensors, in float64."""

import pytest
import torch

from neaw.rhm import Settings, supervised
from neaw.rhm.layers import LinearLayer
from neaw.rhm.rules import clapp, dfa, linear_feedback, lpl, mean_mask, pepita, simclr, strong_dfc
from neaw.rhm.self_supervised import Learner
from neaw.rhm.stack import Stack
from neaw.rhm.trainer import prepare
from neaw_kernels.losses import reference
from support.rhm_plain import activations, affine, float64, patches_of

KINDS = {"clapp": clapp.Clapp, "simclr": simclr.SimClr, "lpl": lpl.Lpl}


@pytest.fixture(autouse=True)
def _double():
    with float64():
        yield


def make_learner(rule, training, per_class, layers=3, **options):
    run = prepare(Settings(rule, 3, 3, train_size=300, width=1, training=training, per_class=per_class, **options))
    learner = Learner(
        run, KINDS[rule], run.add_relu_layers(bias=True)[:layers], 0, run.network.inputs(run.train.codewords)
    )
    for _ in range(3):  # CLAPP's predictor starts at zero, which hides most of its gradient
        learner.step()
    return learner


def plain_gradients(learner, samples, pairs):
    settings, loss = learner.run.settings, 0
    leaves = [tensor.requires_grad_() for tensor in learner.layer_adam.tensors + learner.loss_adam.tensors]
    outputs = activations(learner.run.network, learner.run.train.codewords[samples], detach=not learner.end_to_end)
    for objective in learner.objectives:
        z = outputs[objective.layer].transpose(0, 1)
        if settings.rule == "clapp":
            loss += reference.clapp(z, *objective.parameters, *pairs)
        elif settings.rule == "simclr":
            loss += reference.simclr(z, *objective.parameters, pairs[0], settings.temperature)
        else:
            loss += reference.lpl(z, pairs[0], 1.0, settings.at("decorrelation", objective.layer), 1e-4)
    return list(torch.autograd.grad(loss, leaves))


@pytest.mark.parametrize("rule", KINDS)
@pytest.mark.parametrize(("training", "layers"), [("sequential", 1), ("joint", 3), ("end-to-end", 3)])
@pytest.mark.parametrize("per_class", [2, 8], ids=["dense", "table"])
def test_self_supervised_gradients_match_autograd(rule, training, layers, per_class):
    learner = make_learner(rule, training, per_class, layers)
    samples = next(learner.batches)
    of_layers, of_losses = learner.gradients(samples)
    expected = plain_gradients(learner, samples, reference.pairs_of(learner.objects))
    torch.testing.assert_close(of_layers + of_losses, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("random_negatives", [False, True])
def test_one_pair_a_sample(random_negatives):
    learner = make_learner("clapp", "joint", 30, one_pair=True, random_negatives=random_negatives)
    samples, pairs = next(learner.batches), learner.sameness()
    same = {name: learner.objects[each[:, 0]] == learner.objects[each[:, 1]] for name, each in pairs.items()}
    assert all(len(each) == len(samples) and (each[:, 0] != each[:, 1]).all() for each in pairs.values())
    assert same["positives"].all() and same["negatives"].any() == random_negatives
    learner.sameness = lambda: pairs
    of_layers, of_losses = learner.gradients(samples)
    torch.testing.assert_close(of_layers + of_losses, plain_gradients(learner, samples, list(pairs.values())))


@pytest.mark.parametrize("rule", KINDS)
@pytest.mark.parametrize("training", ["joint", "end-to-end"])
def test_no_gradient_crosses_a_layer_unless_end_to_end(rule, training):
    learner = make_learner(rule, training, 8)
    samples = next(learner.batches)
    before = learner.gradients(samples)[0]
    learner.stack.layers[2].weight.normal_(std=0.2)
    unchanged = [torch.equal(old, new) for old, new in zip(before, learner.gradients(samples)[0], strict=True)]
    assert unchanged == [training == "joint"] * 4 + [False] * 2


class Supervised:
    """A batch of a random network, with its dense inputs, masks and error."""

    def __init__(self, table):
        run = prepare(Settings("backprop", 3, 3, train_size=300, width=1))
        self.layers = [*run.add_relu_layers(), LinearLayer.random((1, 9, 3), run.generator)]
        self.feedback = [torch.randn_like(layer.weight) / 3 for layer in self.layers]
        codewords, self.objects = run.train[:24]
        traces = Stack(self.layers, run.network.inputs(run.train.codewords), 24 * table).forward(torch.arange(24))
        self.batch = supervised.Batch(traces, torch.eye(3)[self.objects], 24, run.ranks)
        self.network, self.codewords = run.network, codewords
        self.inputs = [run.network.symbols[codewords], *activations(run.network, codewords)]
        self.masks = [(z > 0).double() for z in self.inputs[1:]] + [torch.ones(24, 1, 3)]
        self.error = (affine(self.layers[-1], self.inputs[-1]).softmax(2) - self.batch.targets[:, None]) / 24

    def down(self, signal, layer):
        return (signal @ self.feedback[layer].flatten(0, 1).T).reshape(self.inputs[layer].shape)

    def signals(self, between):
        """What reaches each layer, if it is multiplied on the way by `between` of each mask."""
        signals = [self.error]
        for layer in (3, 2, 1):
            signals.insert(0, self.down(signals[0] * between(self.masks[layer]), layer))
        return signals

    def outer(self, deltas, inputs=None):
        return [
            torch.einsum("btd,btc->dc", patches_of(x, layer), delta).view_as(layer.weight)
            for layer, x, delta in zip(self.layers, inputs or self.inputs, deltas, strict=True)
        ]

    def updates(self, signals):
        return self.outer([signal * mask for signal, mask in zip(signals, self.masks, strict=True)])


@pytest.mark.parametrize("table", [False, True])
def test_backprop_matches_autograd(table):
    case = Supervised(table)
    ours = supervised.exact(case.batch, case.feedback)
    weights = [layer.weight.requires_grad_() for layer in case.layers]
    scores = affine(case.layers[-1], activations(case.network, case.codewords)[-1])[:, 0]
    torch.testing.assert_close(
        ours, torch.autograd.grad(torch.nn.functional.cross_entropy(scores, case.objects), weights)
    )


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    ("update", "between"),
    [
        (supervised.Batch.propagate, lambda mask: mask),
        (dfa.update, lambda _: 1),
        (mean_mask.update, lambda mask: mask.mean(0)),
    ],
    ids=["fa", "dfa", "mean-mask"],
)
def test_feedback_rules_follow_their_equations(table, update, between):
    case = Supervised(table)
    torch.testing.assert_close(update(case.batch, case.feedback), case.updates(case.signals(between)))


@pytest.mark.parametrize("table", [False, True])
def test_linear_feedback_is_the_least_squares_fit_of_the_masked_signal(table):
    case = Supervised(table)
    error = case.error[:, 0, :2]  # the third entry follows from these
    fits = [
        (error @ torch.linalg.lstsq(error, s.flatten(1)).solution).view_as(s) for s in case.signals(lambda mask: mask)
    ]
    torch.testing.assert_close(linear_feedback.update(case.batch, case.feedback), case.updates(fits))


def test_pepita_compares_two_forward_passes():
    case = Supervised(table=False)
    projection = pepita.projection(case.feedback, case.error)
    assert projection.square().mean().sqrt() == pytest.approx(pepita.SHIFT)
    shifted = [case.inputs[0] - (24 * case.error @ projection).view_as(case.inputs[0])]
    for layer in case.layers[:-1]:
        shifted.append(affine(layer, shifted[-1]).relu())
    changes = [(before - after) / 24 for before, after in zip(case.inputs[1:], shifted[1:], strict=True)]
    torch.testing.assert_close(pepita.update(case.batch, case.feedback), case.outer([*changes, case.error], shifted))


def test_strong_dfc_steers_the_output_to_its_target_and_learns_to_need_less_control():
    case = Supervised(table=False)
    states, _ = strong_dfc.settle(case.batch)
    assert torch.equal(states[-1].z.argmax(1), case.objects)
    for layer, gradient in zip(case.layers, strong_dfc.update(case.batch, case.feedback), strict=True):
        layer.weight -= 0.01 * gradient
    scores = affine(case.layers[-1], activations(case.network, case.codewords)[-1])[:, 0]
    loss = torch.nn.functional.cross_entropy
    assert loss(scores, case.objects) < loss(case.batch.traces[-1].z, case.objects)
