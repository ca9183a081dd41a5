import pytest
import torch
from torch import nn

from neaw import Settings, baselines
from neaw.baselines import dense
from neaw.model.classifier import Classifier
from neaw.model.clouds import Clouds
from support.toy_clouds import rod_dataset


def plain_forward(encoder, x):
    for weight, bias in zip(encoder.weights, encoder.biases, strict=True):
        x = (x @ weight.T + bias).relu()
    return x


@pytest.mark.parametrize("widths", [(7,), (5, 6, 20)])
def test_the_sparse_backward_pass_equals_autograds_dense_one(widths, monkeypatch):
    monkeypatch.setattr(dense, "CACHED_SCORES", 2 * 11 * widths[-1])
    encoder = baselines.DenseEncoder(3, widths).double()
    for bias in encoder.biases:
        nn.init.normal_(bias, std=0.2)
    x = torch.randn(5, 11, 3, dtype=torch.float64, requires_grad=True)
    upstream = torch.randn(5, widths[-1], dtype=torch.float64)
    ours, plain = encoder(x), plain_forward(encoder, x).amax(1)
    torch.testing.assert_close(ours, plain)
    inputs = [x, *encoder.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, upstream), torch.autograd.grad(plain, inputs, upstream)
    )
    assert torch.equal(encoder.firing(x), (plain_forward(encoder, x) > 0).sum(1))


def test_the_chamfer_loss_and_its_gradient_equal_those_of_a_distance_matrix():
    clouds, others = torch.randn(3, 20, 3).double(), torch.randn(3, 9, 3).double().requires_grad_()
    squares = torch.cdist(clouds, others).square()
    ours, plain = baselines.chamfer_loss(clouds, others), squares.amin(1).mean() + squares.amin(2).mean()
    torch.testing.assert_close((ours, torch.autograd.grad(ours, others)), (plain, torch.autograd.grad(plain, others)))


def test_both_gradient_baselines_learn():
    train = rod_dataset().train
    clouds, labels = Clouds(train.points), torch.tensor(train.labels)
    encoder, classifier = baselines.DenseEncoder(3, (8, 16)), Classifier(16, 3, (8,))
    descent = baselines.Descent(epochs=10, lr=0.01, batch_size=16, points=24)
    baselines.train_supervised(encoder, classifier, clouds, labels, descent)
    assert (classifier(encoder(clouds.read())).argmax(1) == labels).double().mean() > 0.9
    losses = baselines.train_autoencoder(encoder, baselines.Decoder(16), clouds, descent)
    assert losses[-1] < losses[0] / 2


def test_a_step_without_wta_follows_the_papers_equation():
    x, encoder = torch.randn(2, 12, 3) + 1, baselines.DenseEncoder(3, (4, 6))
    inputs, expected = x, []
    for weight in (each.detach() for each in encoder.weights):
        outputs = (inputs @ weight.T).relu()
        gate = torch.sign(12 - (outputs > 0).sum(1) * len(weight))
        nearest = inputs[torch.arange(2)[:, None], torch.cdist(inputs, weight[None]).argmin(1)]
        expected.append(weight + 0.5 / 12 * (gate[..., None] * (nearest - weight)).mean(0))
        inputs = outputs
    baselines.train_without_wta(encoder, Clouds(x), Settings(widths=(4, 6), epochs=1, lr=0.5))
    torch.testing.assert_close([weight.data for weight in encoder.weights], expected)
