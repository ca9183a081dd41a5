"""What a table of features `[M, K]` says about the classes. Clouds with the label -1 are left out."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

Array = Tensor | np.ndarray


class KnockOut(NamedTuple):
    change: Tensor
    """`[K]`: how the norm of the dissimilarity matrix changes when the neuron alone is silenced."""
    selectivity: Tensor
    """`[K]`: the standard deviation of the neuron's `class_activity` over the classes; 0 if it ignores the class."""


def class_activity(features: Array, labels: Array, classes: int | None = None) -> Tensor:
    """`[C, K]`: the share of each class's clouds in which each neuron fires. NaN for a class with no cloud."""
    return _class_means((_table(features) > 0).double(), labels, classes)


def class_dissimilarity(features: Array, labels: Array, classes: int | None = None) -> Tensor:
    """`[C, C]`: one minus the cosine between two classes' mean features. NaN for a class with no cloud."""
    means = _class_means(_table(features), labels, classes)
    return _dissimilarity(means @ means.T)


def knock_out(features: Array, labels: Array) -> KnockOut:
    """Silence each neuron in turn. The norm is Frobenius's, over the classes that have clouds."""
    means = _class_means(_table(features), labels, None)
    present = ~means.isnan().any(1)
    means = means[present]
    gram = means @ means.T
    before = _dissimilarity(gram).norm()
    change = torch.zeros(means.shape[1], dtype=torch.float64)
    # Silencing a neuron takes one outer product from the Gram matrix, so the features are not read again.
    for neuron in means.any(0).nonzero().flatten().tolist():
        change[neuron] = _dissimilarity(gram - means[:, neuron].outer(means[:, neuron])).norm() - before
    return KnockOut(change, class_activity(features, labels)[present].std(0, correction=0))


def principal_components(features: Array, share: float = 0.95) -> int:
    """How many principal components hold `share` of the features' variance; 0 if they do not vary."""
    if not 0 < share < 1:
        raise ValueError(f"share must lie between 0 and 1, not {share}")
    table = _table(features)
    table = table[:, (table != table[0]).any(0)]
    if table.numel() == 0:
        return 0
    table = table - table.mean(0)
    held = torch.linalg.eigvalsh(table.T @ table).flip(0).cumsum(0)
    return int((held < share * held[-1]).sum()) + 1


def tsne(features: Array, seed: int = 0, iterations: int = 1000) -> Tensor:
    """`[M, 2]`: scikit-learn's t-SNE of the features. Features that do not vary all land on the origin."""
    from sklearn.manifold import TSNE

    table = _table(features)
    table = table[:, (table != table[0]).any(0)]
    if table.numel() == 0:
        return torch.zeros(len(table), 2)
    # Its PCA start needs two columns, and its search for each point's bandwidth begins at distances near 1.
    start = "pca" if table.shape[1] > 1 else "random"
    embedding = TSNE(perplexity=min(30, len(table) / 3), max_iter=iterations, init=start, random_state=seed)
    return torch.from_numpy(embedding.fit_transform((table / table.abs().max()).numpy()))


def confusion_matrix(labels: Array, predictions: Array, classes: int) -> Tensor:
    """`[C, C]`: how many clouds of the row's class were given the column's."""
    predicted = _labels(predictions, len(predictions), classes)
    true = _labels(labels, len(predicted), classes)
    pairs = (true * classes + predicted)[(true >= 0) & (predicted >= 0)]
    return pairs.bincount(minlength=classes**2).view(classes, classes)


def _dissimilarity(gram: Tensor) -> Tensor:
    """A class whose mean is 0 has the cosine 0 with the others, unless they are 0 too."""
    norms = gram.diagonal().clamp(min=0).sqrt()
    silent = (norms == 0).double()
    cosine = gram / (norms + silent).outer(norms + silent) + silent.outer(silent)
    return (1 - cosine).clamp(0, 2)


def _class_means(table: Tensor, labels: Array, classes: int | None) -> Tensor:
    numbers = _labels(labels, len(table), classes)
    known = numbers >= 0
    if not known.any():
        raise ValueError("none of the clouds has a label")
    counts = numbers[known].bincount(minlength=classes or 0)
    return table.new_zeros(len(counts), table.shape[1]).index_add_(0, numbers[known], table[known]) / counts[:, None]


def _table(features: Array) -> Tensor:
    table = (
        features.detach().cpu().double() if isinstance(features, Tensor) else torch.tensor(np.array(features, float))
    )
    if table.ndim != 2 or len(table) == 0:
        raise ValueError(f"features must have the shape [clouds, neurons], with a cloud, not {list(table.shape)}")
    if not table.isfinite().all():
        raise ValueError("the features hold NaN or inf")
    return table


def _labels(labels: Array, rows: int, classes: int | None) -> Tensor:
    numbers = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    if numbers.dtype.kind not in "iu":
        raise ValueError(f"labels must be class numbers, not {numbers.dtype}")
    if numbers.shape != (rows,):
        raise ValueError(f"got labels of shape {list(numbers.shape)} for {rows} clouds")
    if classes is not None and (numbers >= classes).any():
        raise ValueError(f"got the label {numbers.max()} for {classes} classes")
    return torch.from_numpy(numbers.astype(np.int64))
