"""One Random Hierarchy Model: its rules, and the ways from objects to codewords and back."""

import numpy as np
import torch
from torch import Tensor

from neaw.rhm.shape import Shape, require_memory


def tuple_ids(tuples: Tensor, base: int) -> Tensor:
    """Each tuple along the last dimension, read as a number in `base`."""
    ids = tuples[..., 0].clone()
    for digit in tuples.unbind(-1)[1:]:
        ids.mul_(base).add_(digit)
    return ids


def tuple_digits(ids: Tensor, base: int, length: int) -> Tensor:
    """The inverse of `tuple_ids`."""
    return ids[..., None] // base ** torch.arange(length - 1, -1, -1, device=ids.device) % base


class Hierarchy:
    """Level 1 is the codeword, and level `L + 1` the object.

    `rules[l - 1][feature, synonym]` is the tuple of level `l` that stands for a feature of level `l + 1`.
    A codeword is its object and its `choices`: for each level, bottom first, the synonym of each tuple.
    """

    def __init__(
        self,
        levels: int,
        vocab: int,
        classes: int | None = None,
        synonyms: int | None = None,
        arity: int = 2,
        seed: int = 0,
    ) -> None:
        self.shape = shape = Shape.of(levels, vocab, classes, synonyms, arity)
        require_memory(32 * levels * max(vocab, shape.classes) * shape.synonyms * arity, "the rules")
        random = np.random.default_rng([seed, 0])
        self.rules = []
        for parents in [vocab] * (levels - 1) + [shape.classes]:
            ids = random.choice(vocab**arity, (parents, shape.synonyms), replace=False)
            self.rules.append(tuple_digits(torch.from_numpy(ids), vocab, arity))

    def expand(self, objects: Tensor, choices: list[Tensor]) -> Tensor:
        """The codewords `[P, d]` of `objects [P]`."""
        features = objects[:, None]
        for rules, chosen in zip(reversed(self.rules), reversed(choices), strict=True):
            used = chosen.add(features, alpha=self.shape.synonyms)
            features = torch.embedding(rules.flatten(0, 1), used).flatten(1)
        return features

    def parse(self, codewords: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The inverse of `expand`. Raises ValueError for a row that is no codeword."""
        shape = self.shape
        if codewords.ndim != 2 or codewords.shape[1] != shape.length or codewords.is_floating_point():
            raise ValueError(
                f"codewords are {codewords.dtype} {list(codewords.shape)}; expected integers [P, {shape.length}]"
            )
        features, choices = codewords.long(), []
        for level, rules in enumerate(self.rules, start=1):
            known, used = tuple_ids(rules, shape.vocab).flatten().sort()
            tuples = features.unflatten(1, (-1, shape.arity))
            ids = tuple_ids(tuples, shape.vocab)
            place = torch.searchsorted(known, ids).clamp_(max=len(known) - 1)
            unknown = (known[place] != ids) | ((tuples < 0) | (tuples >= shape.vocab)).any(2)
            if unknown.any():
                row, position = unknown.nonzero()[0].tolist()
                raise ValueError(
                    f"row {row} is no codeword: no rule of level {level} gives {tuples[row, position].tolist()}"
                )
            features = used[place] // shape.synonyms
            choices.append(used[place] % shape.synonyms)
        return features[:, 0], choices

    def decode(self, codewords: Tensor) -> Tensor:
        """Each codeword's object, exactly."""
        return self.parse(codewords)[0]

    def encode(self, objects: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A random codeword for each object. Two calls give same-object pairs."""
        if len(objects) and not 0 <= objects.min() <= objects.max() < self.shape.classes:
            raise ValueError(f"objects must be from 0 to {self.shape.classes - 1}")
        chosen = torch.randint(self.shape.synonyms, (len(objects), self.shape.choices), generator=generator)
        return self.expand(objects, self._by_level(chosen))

    def swap_synonyms(self, codewords: Tensor, level: int, generator: torch.Generator | None = None) -> Tensor:
        """Replace every tuple of `level` by another synonym. The choices of all other levels stay."""
        shape = self.shape
        if not 1 <= level <= shape.levels:
            raise ValueError(f"level is {level}; it must be from 1 to L = {shape.levels}")
        if shape.synonyms == 1:
            raise ValueError("with m = 1 no tuple has a synonym")
        objects, choices = self.parse(codewords)
        chosen = choices[level - 1]
        chosen.add_(torch.randint(1, shape.synonyms, chosen.shape, generator=generator)).remainder_(shape.synonyms)
        return self.expand(objects, choices)

    def draw(self, count: int, seed: int = 0) -> tuple[Tensor, Tensor]:
        """`count` distinct codewords in random order, and their objects."""
        shape = self.shape
        if count > shape.codewords:
            raise ValueError(f"{count} distinct codewords exceed the bound P_max = {shape.codewords}")
        require_memory(32 * count * shape.length, f"{count} codewords of {shape.length} features")
        # Codewords that differ in their first choices are distinct whatever the rest, so only those are numbered.
        # Where a rest remains there are about 2^62 numbers, and a fair draw would hardly ever repeat one.
        random, numbered = np.random.default_rng([seed, 1]), shape.numbered_choices
        per_object = shape.synonyms**numbered
        ids = torch.from_numpy(random.choice(shape.classes * per_object, count, replace=False))
        rest = torch.from_numpy(random.integers(shape.synonyms, size=(count, shape.choices - numbered)))
        chosen = torch.cat([tuple_digits(ids, shape.synonyms, numbered), rest], 1)
        objects = ids // per_object
        return self.expand(objects, self._by_level(chosen)), objects

    def _by_level(self, chosen: Tensor) -> list[Tensor]:
        return list(chosen.split([self.shape.arity**depth for depth in range(self.shape.levels)], 1))[::-1]
