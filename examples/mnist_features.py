"""Convolutional features for MNIST, learned with no labels and no backpropagation, by an ordinary optimiser.

A linear read-out judges them, and also the same layer before it has learned.
"""

import argparse
import gzip
import math
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

import neaw
from neaw.data.download import fetch

Split = tuple[Tensor, Tensor]
"""Images `[M, 1, 28, 28]` from 0 to 1, and their labels."""

BATCH_SIZE = 64


def new_layer() -> neaw.WTAConv2d:
    conv = neaw.WTAConv2d(1, 128, kernel_size=7, rule="kmeans", init="equal-norm")
    # Its map is channels-last too then, which pools several times faster.
    return conv.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def learn_features(conv: neaw.WTAConv2d, images: Tensor, steps: int = 100) -> None:
    # Adam gives a neuron that seldom wins as long a step as one that often does.
    optimiser = torch.optim.Adam(conv.parameters(), lr=0.03)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in torch.randint(len(images), (steps, BATCH_SIZE)):
        optimiser.zero_grad()
        conv.accumulate_grad(images[batch])  # in place of a loss and its backward pass
        optimiser.step()
        scheduler.step()


@torch.no_grad()
def encode(conv: neaw.WTAConv2d, images: Tensor) -> Tensor:
    """The root of each neuron's strongest win in each of 4 x 4 overlapping regions."""
    features = torch.empty(len(images), conv.out_channels, 4, 4)
    for part, batch in zip(features.split(32), images.split(32), strict=True):
        part.copy_(nn.functional.max_pool2d(conv(batch), kernel_size=7, stride=5))
    return features.flatten(1).sqrt_()


def read_out(conv: neaw.WTAConv2d, train: Split, test: Split, epochs: int = 8, batch_size: int = 200) -> float:
    """The test accuracy of logistic regression on the layer's features."""
    features, labels = encode(conv, train[0]), train[1]
    scale = features.std()
    features /= scale
    head = nn.Linear(features.shape[1], 10)
    optimiser = torch.optim.AdamW(head.parameters(), lr=0.003, weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * math.ceil(len(labels) / batch_size))
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(batch_size):
            optimiser.zero_grad()
            nn.functional.cross_entropy(head(features[batch]), labels[batch]).backward()
            optimiser.step()
            scheduler.step()
    return (head(encode(conv, test[0]) / scale).argmax(1) == test[1]).float().mean().item()


def load_mnist(path: str | None) -> list[Split]:
    if path:
        with np.load(path) as file:
            splits = [(file[f"{name}_images"], file[f"{name}_labels"]) for name in ("train", "test")]
    else:
        folder = fetch("mnist", progress=True)

        def read(name: str, header: int) -> np.ndarray:
            return np.frombuffer(gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

        splits = [(read(f"{name}-images-idx3", 16), read(f"{name}-labels-idx1", 8)) for name in ("train", "t10k")]
    return [(torch.tensor(x).view(len(y), 1, 28, 28) / 255, torch.tensor(y).long()) for x, y in splits]


def load_small_digits() -> Split:
    """The 1797 digits of 8 x 8 pixels that come with scikit-learn, enlarged."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    return nn.functional.interpolate(images, size=28, mode="bilinear"), torch.tensor(digits.target)


def hold_out(data: Split) -> list[Split]:
    """Splits off the last sixth."""
    (images, labels), kept = data, len(data[1]) * 5 // 6
    return [(images[:kept], labels[:kept]), (images[kept:], labels[kept:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", help="an .npz of {train,test}_{images,labels}; without it, MNIST is downloaded")
    source.add_argument("--quick", action="store_true", help="use scikit-learn's small digits, with no download")
    parser.add_argument("--validate", action="store_true", help="test on the last sixth of the training set")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()

    train, test = hold_out(load_small_digits()) if options.quick else load_mnist(options.data)
    if options.validate:
        train, test = hold_out(train)
    untrained, learned = [], []
    for seed in options.seeds:
        torch.manual_seed(seed)
        conv = new_layer()
        untrained.append(read_out(conv, train, test))
        learn_features(conv, train[0])
        learned.append(read_out(conv, train, test))
        print(f"seed {seed}: untrained {untrained[-1]:.2%}, learned {learned[-1]:.2%}", flush=True)
    print(f"mean: untrained {fmean(untrained):.2%}, learned {fmean(learned):.2%}")
    assert fmean(learned) > 0.9


if __name__ == "__main__":
    main()
