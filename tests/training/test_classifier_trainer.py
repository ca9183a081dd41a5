import copy

import pytest
import torch

from neaw import Settings
from neaw.seeds import generator_for
from neaw.training import ClassifierTrainer, build_classifier
from neaw.training import classifier as classifier_module
from neaw.training.backprop import FlatAdam


def task(rows=50):
    generator = torch.Generator().manual_seed(0)
    features = torch.rand(rows, 20, generator=generator, dtype=torch.float64)
    features[:, ::2] = 0
    features[:30, 5] = 0
    features *= 0.003
    return features, torch.randint(4, (rows,), generator=generator)


@pytest.mark.parametrize(("hidden", "schedule"), [((), "cosine"), ((9,), "constant"), ((16, 8), "cosine")])
def test_training_equals_autograd_with_torch_adam(hidden, schedule, monkeypatch):
    monkeypatch.setattr(classifier_module, "BATCHES_PER_BLOCK", 3)
    settings = Settings(
        hidden=hidden,
        classifier_epochs=10,
        classifier_batch_size=8,
        classifier_lr=0.01,
        classifier_schedule=schedule,
        classifier_dropout=0,
    )
    features, labels = task()
    classifier = build_classifier(settings, 20, 4).double()
    plain = copy.deepcopy(classifier)
    plain.feature_scale.fill_(1 / features.max())
    trainer = ClassifierTrainer(classifier, features.split(7), labels, settings).run()

    optimiser, losses = torch.optim.Adam(plain.parameters(), 0.01), []
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 10)
    for epoch in range(10):
        losses.append(0.0)
        for batch in torch.randperm(50, generator=generator_for(0, "classifier", epoch)).split(8):
            loss = torch.nn.functional.cross_entropy(plain(features[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses[-1] += loss.item() * len(batch) / 50
        if schedule == "cosine":
            cosine.step()
    torch.testing.assert_close(classifier.state_dict(), plain.state_dict())
    assert trainer.history == pytest.approx(losses)


def test_standardised_copies_with_smoothed_labels_equal_autograd():
    settings = Settings(
        hidden=(9,),
        classifier_epochs=4,
        classifier_batch_size=25,
        classifier_schedule="constant",
        classifier_dropout=0,
        classifier_smoothing=0.2,
        classifier_scaling="standard",
    )
    features, labels = task()
    features[:, 1], labels = 0.5, labels[:25]
    classifier = build_classifier(settings, 20, 4).double()
    plain = copy.deepcopy(classifier.layers)
    ClassifierTrainer(classifier, features, labels, settings, copies=2).run()

    deviation = features.std(0, correction=0)
    scaled = (features - features.mean(0)) / (deviation + 0.1 * deviation[1::2].mean())
    optimiser, clouds = torch.optim.Adam(plain.parameters()), torch.arange(25)
    for epoch in range(4):
        optimiser.zero_grad()
        logits = plain(scaled.view(2, 25, 20)[(clouds + epoch) % 2, clouds])
        torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.2).backward()
        optimiser.step()
    features[:, :2] = 7  # what never varied in training must not count
    torch.testing.assert_close(classifier(features), plain(scaled))


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_dropout_zeroes_its_share_everywhere_and_keeps_the_mean(share):
    features = torch.ones(4001, 8)
    classifier_module.drop_out(features, share, torch.Generator().manual_seed(0))
    assert features.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (features == 0).float().mean(0).tolist() == pytest.approx([share] * 8, abs=0.03)


def test_features_that_are_all_zero_give_the_commonest_class():
    settings = Settings(hidden=(8,), classifier_epochs=50, classifier_lr=0.01)
    classifier, features = build_classifier(settings, 5, 3), torch.zeros(6, 5)
    ClassifierTrainer(classifier, features, torch.tensor([2, 2, 2, 2, 1, 0]), settings).run()
    assert classifier(features).argmax(1).tolist() == [2] * 6


def test_the_callers_autocast_and_no_grad_change_nothing():
    settings, (features, labels) = Settings(hidden=(8,), classifier_epochs=2), task()
    first, second = (build_classifier(settings, 20, 4) for _ in range(2))
    ClassifierTrainer(first, features, labels, settings).run()
    with torch.no_grad(), torch.autocast("cpu"):
        ClassifierTrainer(second, features, labels, settings).run()
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_the_moments_of_a_silent_weight_never_go_denormal():
    adam = FlatAdam([torch.ones(4)])
    adam.flat_grad.fill_(1e-3)
    for step in range(1, 1000):
        adam.step(1e-3, step)
        adam.flat_grad.zero_()
        assert not 0 < adam.mean[0] < torch.finfo(torch.float32).tiny


def test_bad_input_is_named():
    settings, (features, labels) = Settings(hidden=(8,)), task()
    classifier = build_classifier(settings, 20, 4)
    for x, y, message in [
        (features, labels[1:], "50 rows"),
        (features, labels - 1, "between 0 and 3"),
        (features[:, 1:], labels, r"\[M, 20\]"),
        (features / 0, labels, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            ClassifierTrainer(classifier, x, y, settings)
