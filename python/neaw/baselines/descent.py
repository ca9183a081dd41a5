"""Training the dense encoder by backpropagation, with labels or as an autoencoder."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from neaw.baselines.autoencoder import Decoder, chamfer_loss
from neaw.baselines.dense import DenseEncoder, thin
from neaw.model.classifier import Classifier
from neaw.model.clouds import Clouds
from neaw.seeds import generator_for


@dataclass(frozen=True)
class Descent:
    """Adam, with a rate that falls along a cosine."""

    epochs: int = 100
    lr: float = 1e-3
    batch_size: int = 32
    points: int | None = None
    """Each step sees this many random points of each cloud; None means all."""
    seed: int = 0


def train_supervised(
    encoder: DenseEncoder, classifier: Classifier, clouds: Clouds, labels: Tensor, descent: Descent
) -> list[float]:
    """Train both in place on the cross-entropy. Returns each epoch's mean loss."""

    def loss(x: Tensor, batch: Tensor) -> Tensor:
        return functional.cross_entropy(classifier(encoder(x)), labels[batch].to(x.device))

    return _descend(nn.ModuleList([encoder, classifier]), loss, clouds, descent)


def train_autoencoder(encoder: DenseEncoder, decoder: Decoder, clouds: Clouds, descent: Descent) -> list[float]:
    """Train both in place on the Chamfer loss. Returns each epoch's mean loss."""
    return _descend(
        nn.ModuleList([encoder, decoder]), lambda x, _: chamfer_loss(x, decoder(encoder(x))), clouds, descent
    )


def _descend(
    model: nn.Module, loss_of: Callable[[Tensor, Tensor], Tensor], clouds: Clouds, descent: Descent
) -> list[float]:
    generator = generator_for(descent.seed, "descent")
    adam = torch.optim.Adam(model.parameters(), descent.lr, fused=True)
    steps = descent.epochs * math.ceil(len(clouds) / descent.batch_size)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    history = []
    for epoch in range(descent.epochs):
        total = torch.zeros((), device=clouds.device)
        for batch in torch.randperm(len(clouds), generator=generator).split(descent.batch_size):
            loss = loss_of(thin(clouds.select(batch).read(), descent.points, generator), batch)
            adam.zero_grad()
            loss.backward()
            adam.step()
            cosine.step()
            total += loss.detach() * len(batch)
        history.append(float(total) / len(clouds))
        if not math.isfinite(history[-1]):
            raise ValueError(f"backpropagation diverged in epoch {epoch + 1} at lr {descent.lr}; lower the rate")
    return history
