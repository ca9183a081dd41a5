"""Trials of the winner-take-all encoder."""

from typing import Any

import torch
from torch import Tensor

from neaw.analysis import extract_features, measure_activity, principal_components
from neaw.experiments.paper.readings import build_reading
from neaw.experiments.paper.trial import Parts, Trial
from neaw.training import ClassifierTrainer, EncoderTrainer, build_classifier


def start_training(trial: Trial, parts: Parts) -> EncoderTrainer:
    clouds = parts.train.clouds
    encoder = build_reading(trial.settings, clouds.columns, trial.activity).to(clouds.device)
    return EncoderTrainer(encoder, clouds, trial.settings)


def probe(trial: Trial, parts: Parts, train: Tensor, held_out: Tensor) -> float:
    """The held-out accuracy of a new classifier on frozen features."""
    if trial.readout == "rescaled":
        low, high = train.aminmax(dim=0)
        scale = torch.where(high > low, high - low, torch.inf)
        train, held_out = (train - low) / scale, (held_out - low) / scale
    classifier = build_classifier(trial.settings, train.shape[1], len(parts.class_names)).to(train.device)
    ClassifierTrainer(classifier, train, parts.train.labels, trial.settings).run()
    with torch.no_grad():
        return accuracy(classifier(held_out), parts.held_out.labels)


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(1).cpu() == labels).double().mean())


def diverged(error: ValueError) -> dict[str, Any]:
    """The result of a trial whose weights left the ops' range. Any other error is raised again."""
    if "diverged" not in str(error):
        raise error
    return {"diverged": True}


def score(**job: Any) -> dict[str, Any]:
    trial = Trial(**job)
    parts = trial.load()
    try:
        return score_encoder(trial, parts, start_training(trial, parts).run())
    except ValueError as error:
        return diverged(error)


def score_encoder(trial: Trial, parts: Parts, trainer: EncoderTrainer) -> dict[str, Any]:
    train, held_out = (extract_features(trainer.encoder, part.clouds) for part in (parts.train, parts.held_out))
    activity = measure_activity(trainer.encoder, parts.held_out.clouds)[-1]
    return {
        "accuracy": probe(trial, parts, train, held_out),
        "variance": activity.variance,
        "firing_variance": activity.firing_variance,
        "live_neurons": activity.live_neurons,
        "components": principal_components(held_out),
        "variance_by_epoch": trainer.history,
    }
