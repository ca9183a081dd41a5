"""The five numbers that define a Random Hierarchy Model, and the bounds that follow from them."""

import math
import os
from dataclasses import dataclass

MAX_LENGTH = 2**20
_ID_LIMIT = 2**62


def require_memory(size: int, what: str) -> None:
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if size > available:
        raise ValueError(f"{what} would take {size >> 30} GiB, but this machine has {available >> 30} GiB of memory")


@dataclass(frozen=True)
class Shape:
    levels: int
    """L"""
    vocab: int
    """v: the features of each level below the objects."""
    classes: int
    """n_c: the objects."""
    synonyms: int
    """m: the tuples that can stand for one feature."""
    arity: int
    """s: the length of a tuple."""

    @classmethod
    def of(
        cls, levels: int, vocab: int, classes: int | None = None, synonyms: int | None = None, arity: int = 2
    ) -> "Shape":
        """A shape whose `classes` and `synonyms` default to `vocab`, the paper's maximal case."""
        return cls(levels, vocab, vocab if classes is None else classes, vocab if synonyms is None else synonyms, arity)

    def __post_init__(self) -> None:
        for name, least in (("levels", 1), ("vocab", 2), ("classes", 2), ("synonyms", 1), ("arity", 2)):
            if getattr(self, name) < least:
                raise ValueError(f"{name} is {getattr(self, name)}; it must be at least {least}")
        if self.levels * math.log2(self.arity) > math.log2(MAX_LENGTH):
            raise ValueError(f"a codeword has s^L = {self.arity}^{self.levels} features; the limit is {MAX_LENGTH}")
        if self.arity * math.log2(self.vocab) > math.log2(_ID_LIMIT):
            raise ValueError(f"there are v^s = {self.vocab}^{self.arity} tuples; the limit is 2^62")
        tuples = self.vocab**self.arity
        if self.levels > 1 and self.vocab * self.synonyms > tuples:
            raise ValueError(
                f"synonyms m = {self.synonyms} exceeds the bound v^(s-1) = {tuples // self.vocab}: "
                "two features would share a tuple"
            )
        if self.classes * self.synonyms > tuples:
            raise ValueError(
                f"classes times synonyms, n_c m = {self.classes * self.synonyms}, exceeds the bound v^s = {tuples}: "
                "two objects would share a tuple"
            )

    @property
    def length(self) -> int:
        """d: the features of a codeword."""
        return self.arity**self.levels

    @property
    def choices(self) -> int:
        """How many times a synonym is chosen on the way to a codeword."""
        return (self.length - 1) // (self.arity - 1)

    @property
    def codewords(self) -> int:
        """P_max: how many there are."""
        return self.classes * self.synonyms**self.choices

    @property
    def critical_size(self) -> int:
        """D* = n_c m^L: from about this many samples, a patch visibly correlates with the object."""
        return self.classes * self.synonyms**self.levels

    @property
    def numbered_choices(self) -> int:
        """How many of the choices fit, with the object, into one int64."""
        fitting = 0
        while fitting < self.choices and self.classes * self.synonyms ** (fitting + 1) <= _ID_LIMIT:
            fitting += 1
        return fitting
