"""Everything that decides the result of a training run, apart from the data."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

INITS = ("linear", "equal-norm")
SCHEDULES = ("cosine", "constant")
FEATURE_SCALINGS = ("common", "standard")
AXES = ("world", "radial")
READOUTS = ("residuals", "distances", "counts")

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "best": {
        "radii": (0.12, 0.25, 0.5),
        "axes": AXES,
        "readouts": ("residuals", "distances+counts"),
        "widths": (48, 512),
        "init": "data",
        "rule": "kmeans",
        "epochs": 4,
        "batch_size": 8,
        "lr": 0.5,
        "hidden": (256,),
        "classifier_epochs": 20,
        "classifier_batch_size": 128,
        "classifier_smoothing": 0.2,
        "classifier_scaling": "standard",
    },
}
"""For each preset, the settings in which it departs from the defaults."""


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's recipe. All fields are plain JSON values, and are stored in the model file."""

    preset: str = "paper"
    seed: int = 0
    validation: float = 0.0
    """The share of each class's training clouds that is held out, and scored in place of the test set."""
    rotations: int = 0
    """Unless 0, the encoder sees clouds turned about the up axis, and the classifier this many copies of each."""

    widths: tuple[int, ...] = (64, 128, 1024)
    init: str = "linear"
    """The preset `best` can also draw its weights from the "data"."""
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
    classifier_smoothing: float = 0.0
    """The share of each label that is spread evenly over the classes."""
    classifier_scaling: str = "common"
    """One factor makes the largest feature 1; "standard" centres and scales each feature on its own."""

    # The preset `best` alone has these.
    radii: tuple[float, ...] = ()
    """Of the neighbourhoods that describe a point, in the unit ball."""
    axes: tuple[str, ...] = ()
    """Those in which points are described; each gets a layer for each of `widths`."""
    readouts: tuple[str, ...] = ()
    """For each of `widths`, what its layers give the classifier: one of READOUTS, or several joined by "+"."""

    @classmethod
    def from_preset(cls, preset: str = "paper", **changes: Any) -> "Settings":
        """A preset's settings, with those of `changes` that are not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return cls(preset=preset, **(PRESETS.get(preset, {}) | given))

    def __post_init__(self) -> None:
        from neaw_kernels import RULE_NAMES  # Not at the top: `neaw --help` reads the defaults without torch.
        from neaw_kernels.moments import RADII

        named = {
            "preset": tuple(PRESETS),
            "init": (*INITS, "data") if self.preset == "best" else INITS,
            "rule": RULE_NAMES,
            "classifier_schedule": SCHEDULES,
            "classifier_scaling": FEATURE_SCALINGS,
        }
        plain: dict[str, Any] = {name: _chosen(name, getattr(self, name), choices) for name, choices in named.items()}
        plain["axes"] = tuple(_chosen("axes", name, AXES) for name in _several(self.axes))
        plain["readouts"] = tuple(
            "+".join(_chosen("readout", name, READOUTS) for name in str(names).split("+"))
            for names in _several(self.readouts)
        )
        plain["radii"] = tuple(_finite("radii", radius, *RADII) for radius in _several(self.radii))
        for name in ("seed", "epochs", "rotations"):
            plain[name] = _whole(name, getattr(self, name), least=0)
        for name in ("batch_size", "classifier_epochs", "classifier_batch_size"):
            plain[name] = _whole(name, getattr(self, name), least=1)
        for name in ("widths", "hidden"):
            plain[name] = tuple(_whole(name, width, least=1) for width in _several(getattr(self, name)))
        for name in ("a", "b"):
            plain[name] = _finite(name, getattr(self, name))
        for name in ("validation", "movement", "classifier_lr", "classifier_dropout", "classifier_smoothing"):
            plain[name] = _finite(name, getattr(self, name), least=0)
        if self.lr is not None:
            rates = tuple(_finite("lr", rate, least=0) for rate in _several(self.lr))
            if len(rates) not in (1, len(plain["widths"])):
                raise ValueError(f"lr holds {len(rates)} rates for {len(plain['widths'])} layers")
            plain["lr"] = rates[0] if len(rates) == 1 else rates
        if not plain["widths"]:
            raise ValueError("widths is empty; the encoder needs at least one layer")
        for name in ("validation", "classifier_dropout", "classifier_smoothing"):
            if plain[name] >= 1:
                raise ValueError(f"{name} is a share and must be below 1, not {plain[name]}")
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        self._check_preset()

    def _check_preset(self) -> None:
        if self.preset != "best":
            for name in ("radii", "axes", "readouts"):
                if getattr(self, name):
                    raise ValueError(f"{name} is a setting of the preset 'best', not of {self.preset!r}")
        elif not self.axes or self.lr is None:
            raise ValueError("the preset 'best' needs axes and lr; Settings.from_preset('best') fills in its settings")
        elif len(self.readouts) != len(self.widths):
            raise ValueError(
                f"there are {len(self.widths)} widths for the readouts {', '.join(self.readouts)}; give one each"
            )
        elif self.movement != Settings.movement:
            raise ValueError("movement is a setting of the preset 'paper'; with 'best', set lr")


def _several(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, Real | str) else tuple(value)


def _chosen(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return str(value)


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _finite(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    if float(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    if float(value) > most:
        raise ValueError(f"{name} must be at most {most}, not {value!r}")
    return float(value)
