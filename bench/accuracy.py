"""Accuracy and activity variance of `neaw train`'s recipe, over seeds.

python bench/accuracy.py DATA --seeds 5
python bench/accuracy.py DATA --validation 0.2 --set init=equal-norm epochs=10

With --validation the test set is not scored; choose settings that way. Only the default recipe's results are stored.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from harness import report, table

from neaw import Settings
from neaw.data import load_dataset
from neaw.training import Training

TARGETS = {
    "modelnet10": "Targets: at least 87% (the paper reports 88.2%), and a variance of at least 0.979.",
    "modelnet40": "Target: at least 80% (the paper reports 76.2%).",
}
HEADER = ["seed", "accuracy, %", "activity variance", "of firing wins", "before learning", "live neurons"]
DIGITS = (2, 4, 4, 4, 0)


def setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except json.JSONDecodeError:
        return name, value


def row(name: object, figures: list[float]) -> list[object]:
    return [name, *(f"{figure:.{digits}f}" for figure, digits in zip(figures, DIGITS, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--validation", type=float, default=0.0)
    parser.add_argument("--set", type=setting, nargs="+", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    dataset, part = load_dataset(arguments.data), "validation" if arguments.validation else "test"

    runs = []
    for seed in range(arguments.seeds):
        settings = Settings.from_preset(seed=seed, validation=arguments.validation, **dict(arguments.set))
        metrics = Training(dataset, settings).run().metrics()
        names = ("activity_variance", "firing_variance", "initial_activity_variance", "live_neurons")
        runs.append([100 * metrics[f"{part}_accuracy"], *(metrics[name] for name in names)])
        print(*row(seed, runs[-1]), file=sys.stderr)

    rows = [row(seed, figures) for seed, figures in enumerate(runs)]
    if len(runs) > 1:
        for name, summary in (("mean", statistics.mean), ("standard deviation", statistics.stdev)):
            rows.append(row(name, [summary(column) for column in zip(*runs, strict=True)]))
    if arguments.validation or arguments.set:
        print(f"{part} set, {dict(arguments.set)}\n{table(HEADER, rows)}")
        return
    data = Path(arguments.data)
    command = f"python bench/accuracy.py {data.name} --seeds {arguments.seeds}"
    target = [TARGETS[data.stem]] if data.stem in TARGETS else []
    report(f"accuracy_{data.stem}", f"Test accuracy on {data.stem}", command, *target, table(HEADER, rows))


if __name__ == "__main__":
    main()
