"""The classifier's training against plain PyTorch, on the features of a trained encoder.

python bench/classifier.py DATA
"""

import argparse

import torch
from harness import race, report, table

from neaw import Settings
from neaw.data import load_dataset
from neaw.training import ClassifierTrainer, Training, build_classifier, extract_features


def plain_epoch(classifier: torch.nn.Module, features: torch.Tensor, labels: torch.Tensor, fused: bool):
    optimiser = torch.optim.Adam(classifier.parameters(), Settings.classifier_lr, fused=fused)

    def epoch() -> None:
        for batch in torch.randperm(len(labels)).split(Settings.classifier_batch_size):
            x = torch.nn.functional.dropout(features[batch], Settings.classifier_dropout)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(classifier(x), labels[batch]).backward()
            optimiser.step()

    return epoch


def our_epoch(classifier, features: torch.Tensor, labels: torch.Tensor):
    trainer = ClassifierTrainer(classifier, features, labels, Settings(classifier_epochs=10_000))

    def epoch() -> None:
        trainer.epochs = trainer.epoch + 1
        trainer.run()

    return epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    dataset = load_dataset(parser.parse_args().data)
    training = Training(dataset, Settings(epochs=5), "cpu")
    training.encoder_trainer.run()
    clouds, labels = training.train.with_labels()
    features = extract_features(training.model.encoder, clouds)

    def task():
        return build_classifier(Settings(), features.shape[1], len(dataset.class_names)), features, labels

    seconds = race(
        {
            "`ClassifierTrainer`": our_epoch(*task()),
            "autograd and `Adam(fused=True)`": plain_epoch(*task(), fused=True),
            "autograd and `Adam`": plain_epoch(*task(), fused=False),
        }
    )
    steps, ours = len(labels.split(Settings.classifier_batch_size)), seconds["`ClassifierTrainer`"]
    rows = [[name, f"{time / steps * 1e3:.2f}", f"{time / ours:.1f}x"] for name, time in seconds.items()]
    report(
        "classifier",
        "The classifier's training step",
        "python bench/classifier.py DATA",
        f"{len(labels)} clouds; {int(features.any(0).sum())} of {features.shape[1]} features are ever non-zero.",
        table(["trainer", "ms a step", "against ours"], rows),
    )


if __name__ == "__main__":
    main()
