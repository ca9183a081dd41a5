"""Everything that determines a run."""

import importlib
import math
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

from neaw.rhm.shape import Shape

RULES = (
    "clapp",
    "simclr",
    "lpl",
    "wta",
    "neaw",
    "ica",
    "untrained",
    "backprop",
    "fa",
    "dfa",
    "mean-mask",
    "linear-feedback",
    "pepita",
    "strong-dfc",
)
TRAININGS = ("sequential", "joint", "end-to-end")
_PER_LAYER = ("channels", "steps", "per_class", "lr", "decorrelation")
_LEAST: dict[str, float] = {
    "train_size": 2,
    "test_size": 1,
    "probe_size": 2,
    "seed": 0,
    "width": 1,
    "channels": 1,
    "steps": 0,
    "per_class": 2,
    "lr": 0,
    "temperature": 1e-6,
    "decorrelation": 0,
    "pretrain": 0,
}
_GENERAL = ("classes", "synonyms", "train_size", "depth")


class Rule(Protocol):
    """A module in `neaw.rhm.rules`."""

    def defaults(self, settings: "Settings") -> dict[str, Any]:
        """A value for each option that the rule takes."""

    def fit(self, run: Any) -> None:
        """Add layers to the `Run`'s network and train them. Unless it sets a read-out, a probe is fitted."""


@dataclass(frozen=True)
class Settings:
    """None leaves an option to the rule. A tuple gives a value for each layer, and its last serves those above."""

    rule: str = "clapp"
    levels: int = 3
    vocab: int = 6
    classes: int | None = None
    synonyms: int | None = None
    arity: int = 2
    train_size: int | None = None
    test_size: int = 5000
    probe_size: int = 20000
    """The probe is fitted on at most so many training samples."""
    seed: int = 0
    depth: int | None = None
    width: int | None = None
    """c_h: a layer has c_h v^2 channels."""
    channels: tuple[int, ...] | None = None
    steps: tuple[int, ...] | None = None
    per_class: tuple[int, ...] | None = None
    """A batch has so many samples of every object."""
    lr: tuple[float, ...] | None = None
    training: str | None = None
    one_pair: bool | None = None
    random_negatives: bool | None = None
    temperature: float | None = None
    decorrelation: tuple[float, ...] | None = None
    pretrain: float | None = None
    """The training accuracy up to which backprop trains first; 0 for not at all."""
    overlap: bool | None = None
    """Whether the test set may hold training codewords."""

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"rule is {self.rule!r}; choose one of {', '.join(RULES)}")
        if self.training not in (None, *TRAININGS):
            raise ValueError(f"training is {self.training!r}; choose one of {', '.join(TRAININGS)}")
        levels = self.shape.levels
        if self.depth is not None and not 1 <= self.depth <= levels:
            raise ValueError(f"depth is {self.depth}; it must be from 1 to L = {levels}")
        for name in _PER_LAYER:
            given = getattr(self, name)
            if given is not None:
                object.__setattr__(self, name, tuple(given) if isinstance(given, (list, tuple)) else (given,))
        for name, bound in _LEAST.items():
            given = getattr(self, name)
            values = given if isinstance(given, tuple) else [] if given is None else [given]
            if given == () or not all(bound <= value < math.inf for value in values):
                raise ValueError(f"{name} is {given}; it must be finite and at least {bound}")
        if self.pretrain is not None and self.pretrain > 1:
            raise ValueError(f"pretrain is {self.pretrain}; it is an accuracy, so at most 1")

    @property
    def shape(self) -> Shape:
        return Shape.of(self.levels, self.vocab, self.classes, self.synonyms, self.arity)

    @property
    def module(self) -> Rule:
        return importlib.import_module(f"neaw.rhm.rules.{self.rule.replace('-', '_')}")

    def at(self, name: str, layer: int = 0) -> Any:
        """A per-layer option's value for `layer`, counted from 0."""
        values = getattr(self, name)
        return values[min(layer, len(values) - 1)]

    def resolved(self) -> "Settings":
        """These settings with all that the rule takes filled in. An option that it does not take is an error."""
        shape = self.shape
        size = self.train_size or min(8 * shape.critical_size, max(2 * shape.codewords // 3, 2))
        general = replace(
            self, classes=shape.classes, synonyms=shape.synonyms, train_size=size, depth=self.depth or shape.levels
        )
        defaults = self.module.defaults(general)
        if "width" in defaults:
            defaults["channels"] = (self.width or defaults["width"]) * shape.vocab * max(shape.vocab, shape.synonyms)
        for field in fields(self):
            given = getattr(self, field.name)
            if field.default is None and given is not None and field.name not in (*_GENERAL, *defaults):
                raise ValueError(f"{field.name} does not apply to rule {self.rule}")
        at_once = "pretrain" in defaults or self.training in ("joint", "end-to-end")
        for name in _PER_LAYER:
            given = len(getattr(self, name) or ())
            if given > 1 and at_once and name in ("steps", "per_class", "lr"):
                raise ValueError(f"{name} takes one value where all layers learn at once")
            if given > max(shape.levels, 3):
                raise ValueError(f"{name} has {given} values, but the network has at most {shape.levels} layers")
        return replace(general, **{name: value for name, value in defaults.items() if getattr(self, name) is None})
