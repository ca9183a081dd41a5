"""How much a representation notices an exchange of synonyms."""

import torch
from torch import Tensor

from neaw.rhm.hierarchy import Hierarchy
from neaw.rhm.network import Network


def synonym_sensitivity(network: Network, hierarchy: Hierarchy, codewords: Tensor, seed: int = 0) -> Tensor:
    """`[layers, L]`: the mean squared change of a layer's output when a level's synonyms are swapped.

    It is relative to the change between two unrelated codewords: 0 is invariance, and 1 no relation.
    """
    generator = torch.Generator().manual_seed(seed)
    swapped = [hierarchy.swap_synonyms(codewords, level + 1, generator) for level in range(hierarchy.shape.levels)]
    rows = []
    for codes in network.activations(torch.cat([codewords, *swapped])):
        original, *others = codes.dense().split(len(codewords))
        changes = torch.stack([(other - original).square().sum() for other in others])
        rows.append(changes / (original.roll(1, 0) - original).square().sum())
    return torch.stack(rows)
