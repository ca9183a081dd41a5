"""Test accuracy of the preset `best`, with all labels and with a tenth of them.

python bench/best_accuracy.py modelnet40.npz

The encoder learns from all training clouds in both cases. bench/few_labels_baseline.py draws the same tenths.
"""

from pathlib import Path

from harness import report, table
from trials import Features, data_and_seeds, dataset, hidden_labels, mean_and_each, stored_runs

from neaw import Settings
from neaw.training import Training

TARGETS = {
    "modelnet10": "Target: at least 92.5%.",
    "modelnet40": "Targets: at least 89.2%, aiming at 91; with a tenth of the labels, 5 points above "
    "[backpropagation](few_labels_baseline.md).",
}


def tested(data: Path, seed: int) -> dict[str, list[float]]:
    settings = Settings.from_preset("best", seed=seed)
    features = Features.of(Training(dataset(data), settings))
    return {
        "all": features.score(settings),
        "a tenth": features.score(settings, ~hidden_labels(features.train_labels, seed)),
    }


def main() -> None:
    data, seeds = data_and_seeds(__doc__)
    runs = stored_runs(tested, [{"data": data, "seed": seed} for seed in seeds])
    rows = [
        [labels, *mean_and_each([run[labels][0] for run in runs]), mean_and_each([run[labels][1] for run in runs])[0]]
        for labels in runs[0]
    ]
    report(
        f"best_{data.stem}",
        f"Test accuracy of the preset best on {data.stem}",
        f"python bench/best_accuracy.py {data.name} --seeds {len(seeds)}",
        *([TARGETS[data.stem]] if data.stem in TARGETS else []),
        table(["labels", "accuracy, %", "by seed", "mean over the classes, %"], rows),
    )


if __name__ == "__main__":
    main()
