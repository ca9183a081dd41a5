"""Everything that decides the result of a training run, apart from the data."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

INITS = ("linear", "equal-norm")
SCHEDULES = ("cosine", "constant")

PRESETS: dict[str, dict[str, Any]] = {"paper": {}}
"""For each preset, the settings in which it departs from the defaults."""


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's recipe. All fields are plain JSON values, and are stored in the model file."""

    preset: str = "paper"
    seed: int = 0
    validation: float = 0.0
    """The share of each class's training clouds that is held out, and scored in place of the test set."""

    widths: tuple[int, ...] = (64, 128, 1024)
    init: str = "linear"
    rule: str = "neaw"
    a: float = 1.0
    b: float = 1.0
    epochs: int = 50
    """0 leaves the encoder untrained, as a control."""
    batch_size: int = 4
    """Clouds a step, over all ranks together."""
    lr: float | tuple[float, ...] | None = None
    """One rate, or one a layer. None takes the rate that gives `movement`."""
    movement: float = 0.01 * 50 * 998 / 1024
    """`lr * steps / points`. The default is that of the paper's recipe on ModelNet10."""

    hidden: tuple[int, ...] = (512, 256)
    classifier_epochs: int = 100
    classifier_batch_size: int = 32
    classifier_lr: float = 1e-3
    # The paper leaves the classifier's optimiser and regularisation open; these two were chosen on validation data.
    classifier_schedule: str = "cosine"
    """The cosine lowers the rate from `classifier_lr` towards 0, epoch by epoch."""
    classifier_dropout: float = 0.5
    """The share of the features that is zeroed in each training step."""

    @classmethod
    def from_preset(cls, preset: str = "paper", **changes: Any) -> "Settings":
        """A preset's settings, with those of `changes` that are not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return cls(preset=preset, **(PRESETS.get(preset, {}) | given))

    def __post_init__(self) -> None:
        from neaw_kernels import RULE_NAMES  # Not at the top: `neaw --help` reads the defaults without torch.

        named = {"preset": tuple(PRESETS), "init": INITS, "rule": RULE_NAMES, "classifier_schedule": SCHEDULES}
        for name, choices in named.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"unknown {name} {getattr(self, name)!r}; choose from {', '.join(choices)}")

        plain: dict[str, Any] = {}
        for name in ("seed", "epochs"):
            plain[name] = _whole(name, getattr(self, name), least=0)
        for name in ("batch_size", "classifier_epochs", "classifier_batch_size"):
            plain[name] = _whole(name, getattr(self, name), least=1)
        for name in ("widths", "hidden"):
            plain[name] = tuple(_whole(name, width, least=1) for width in _several(getattr(self, name)))
        for name in ("a", "b"):
            plain[name] = _finite(name, getattr(self, name))
        for name in ("validation", "movement", "classifier_lr", "classifier_dropout"):
            plain[name] = _finite(name, getattr(self, name), least=0)
        if self.lr is not None:
            rates = tuple(_finite("lr", rate, least=0) for rate in _several(self.lr))
            if len(rates) not in (1, len(plain["widths"])):
                raise ValueError(f"lr holds {len(rates)} rates for {len(plain['widths'])} layers")
            plain["lr"] = rates[0] if len(rates) == 1 else rates
        if not plain["widths"]:
            raise ValueError("widths is empty; the encoder needs at least one layer")
        for name in ("validation", "classifier_dropout"):
            if plain[name] >= 1:
                raise ValueError(f"{name} is a share and must be below 1, not {plain[name]}")
        for name, value in plain.items():
            object.__setattr__(self, name, value)


def _several(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, Real) else tuple(value)


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _finite(name: str, value: Any, least: float = -math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    if float(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return float(value)
