"""What learning, and each part of the preset `best`, adds. On a fifth of the training clouds; the test set is unused.

python bench/best_ablation.py modelnet40.npz
"""

import statistics
from pathlib import Path
from typing import Any

import torch
from harness import report, table
from trials import Features, data_and_seeds, dataset, hidden_labels, stored_runs

from neaw import Settings
from neaw.model.prototypes import PrototypeEncoder
from neaw.settings import AXES, READOUTS
from neaw.training import Training

VALIDATION = 0.2
PRESET = "the preset: drawn from the data, then learned by `kmeans`"
OVER_SEEDS: dict[str, dict[str, Any]] = {PRESET: {}, "drawn from the data, untrained": {"epochs": 0}}
ONE_SEED: dict[str, dict[str, Any]] = {
    "drawn from the data, then learned by `neaw`": {"rule": "neaw"},
    "random (`equal-norm`), untrained": {"init": "equal-norm", "epochs": 0},
    "random (`equal-norm`), then learned by `kmeans`": {"init": "equal-norm"},
    "no neighbourhoods: coordinates alone": {"radii": []},
    "no layers of 512: residuals alone": {"widths": [48], "readouts": ["residuals"]},
}


def columns_without(encoder: PrototypeEncoder, part: str) -> torch.Tensor:
    """The features that remain without a read-out, or without a set of axes."""
    blocks = encoder.feature_blocks
    return torch.cat([torch.full((block.size,), part not in (block.axes, block.readout)) for block in blocks])


def validated(data: Path, seed: int, changes: dict[str, Any]) -> dict[str, list[float]]:
    """Accuracy with all labels and with a tenth. The preset's first seed is also scored without each of its parts."""
    settings = Settings.from_preset("best", seed=seed, validation=VALIDATION, **changes)
    training = Training(dataset(data), settings)
    features = Features.of(training)
    tenth = ~hidden_labels(features.train_labels, seed)
    tables: dict[str, Any] = {"whole": slice(None)}
    if seed == 0 and not changes:
        tables |= {part: columns_without(training.model.encoder, part) for part in READOUTS + AXES}
    return {
        name: [features.score(settings, rows, columns)[0] for rows in (slice(None), tenth)]
        for name, columns in tables.items()
    }


def cells(runs: list[list[float]]) -> list[str]:
    def cell(figures: tuple[float, ...]) -> str:
        each = ", ".join(f"{figure:.1f}" for figure in figures)
        return f"{statistics.mean(figures):.1f} ({each})" if len(figures) > 1 else each

    return [cell(figures) for figures in zip(*runs, strict=True)]


def main() -> None:
    data, seeds = data_and_seeds(__doc__)
    runs = {
        name: stored_runs(validated, [{"data": data, "seed": seed, "changes": changes} for seed in its_seeds])
        for variants, its_seeds in ((OVER_SEEDS, seeds), (ONE_SEED, seeds[:1]))
        for name, changes in variants.items()
    }
    columns = ["all labels", "a tenth of them"]
    parts = [[part, *cells([figures])] for part, figures in runs[PRESET][0].items() if part != "whole"]
    report(
        "best_ablation",
        f"Ablation of the preset best on {data.stem}",
        f"python bench/best_ablation.py {data.name} --seeds {len(seeds)}",
        f"Accuracy in % on a held-out {VALIDATION:.0%} of the training clouds, which the seed draws. "
        "Each seed's figure stands in brackets; rows without them are seed 0.",
        table(["prototypes", *columns], [[name, *cells([run["whole"] for run in runs[name]])] for name in runs]),
        table(["the preset without", *columns], parts),
    )


if __name__ == "__main__":
    main()
