"""Trials of the network without winner-take-all."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from neaw.baselines import Decoder, DenseEncoder, Descent, train_autoencoder, train_supervised, train_without_wta
from neaw.experiments.paper.local import accuracy, diverged, probe
from neaw.experiments.paper.trial import BY_GRADIENT, Parts, Trial
from neaw.seeds import generator_for
from neaw.training import build_classifier, build_encoder

WATCHED_CLOUDS = 32


def score(**job: Any) -> dict[str, Any]:
    trial = Trial(**job)
    parts = trial.load()
    try:
        if trial.method == "backprop":
            return _supervised(trial, parts)
        return {"accuracy": probe(trial, parts, *frozen_features(replace(trial, readout="plain")))}
    except ValueError as error:
        return diverged(error)


def megabytes(trial: Trial) -> float:
    """The size of all that the trial trains, in float32, counting 2^20 bytes to the MB."""
    parts = trial.load()
    columns, features = parts.train.clouds.columns, trial.widths[-1]
    modules: list[nn.Module] = [build_classifier(trial.settings, features, len(parts.class_names))]
    if trial.method == "autoencoder":
        modules.append(Decoder(features, columns))
    dense = trial.method in BY_GRADIENT
    modules.append(_encoder(trial, parts) if dense else build_encoder(trial.settings, columns))
    return sum(4 * parameter.numel() for module in modules for parameter in module.parameters()) / 2**20


def _supervised(trial: Trial, parts: Parts) -> dict[str, Any]:
    encoder, (clouds, labels) = _encoder(trial, parts), parts.held_out
    classifier = build_classifier(trial.settings, encoder.out_features, len(parts.class_names)).to(clouds.device)
    generator = generator_for(trial.seed, "scored points")
    watched = clouds.select(torch.randperm(len(clouds), generator=generator)[:WATCHED_CLOUDS]).read()

    def firing() -> list[int]:
        return torch.cat([encoder.firing(cloud) for cloud in watched.split(1)]).sum(0).tolist()

    before = firing()
    losses = train_supervised(encoder, classifier, *parts.train, _descent(trial))
    with torch.no_grad():
        logits = classifier(encoder.features(clouds, trial.scored_points, generator))
    return {"accuracy": accuracy(logits, labels), "loss_by_epoch": losses, "firing_before": before, "firing": firing()}


@lru_cache(maxsize=8)  # The readouts of one encoder are tried after its step sizes; none should train it again.
def frozen_features(trial: Trial) -> tuple[Tensor, Tensor]:
    parts = trial.load()
    encoder, clouds = _encoder(trial, parts), parts.train.clouds
    if trial.method == "autoencoder":
        decoder = Decoder(encoder.out_features, clouds.columns, generator=generator_for(trial.seed, "decoder"))
        train_autoencoder(encoder, decoder.to(clouds.device), clouds, _descent(trial))
    else:
        train_without_wta(encoder, clouds, trial.settings, trial.baseline_points)
    generator = generator_for(trial.seed, "scored points")
    train = encoder.features(clouds, trial.scored_points, generator)
    return train, encoder.features(parts.held_out.clouds, trial.scored_points, generator)


def _encoder(trial: Trial, parts: Parts) -> DenseEncoder:
    clouds, generator = parts.train.clouds, generator_for(trial.seed, "encoder")
    return DenseEncoder(clouds.columns, trial.widths, trial.init, generator=generator).to(clouds.device)


def _descent(trial: Trial) -> Descent:
    return Descent(trial.epochs, trial.baseline_lr, points=trial.baseline_points, seed=trial.seed)
