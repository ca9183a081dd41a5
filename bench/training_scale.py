"""Time and memory of a whole training as the data grows to ten times ModelNet40's size. Linux only.

python bench/training_scale.py DATA

The clouds are repeated into a memory-mapped file, as the loaders' cache serves them. Memory is the peak of what the
process holds beyond the file's pages, which the system reclaims at will.
"""

import argparse
import multiprocessing
import re
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import report, table

from neaw import Settings
from neaw.data import Split, load_dataset
from neaw.training import Training

SIZES = (9_843, 30_000, 98_430)


def anonymous_megabytes() -> float:
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(dataset, file: Path, labels: np.ndarray) -> tuple[float, float]:
    readings, finished = [anonymous_megabytes()], threading.Event()

    def watch() -> None:
        while not finished.wait(0.02):
            readings.append(anonymous_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    dataset = replace(dataset, train=Split(np.load(file, mmap_mode="r"), labels))
    Training(dataset, Settings(epochs=1, classifier_epochs=1), "cpu").run()
    finished.set()
    return time.perf_counter() - start, max(readings) - readings[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    dataset = load_dataset(parser.parse_args().data)
    source, empty = dataset.train, Split(np.array(dataset.train.points[:0]), dataset.train.labels[:0])
    rows = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            file, picks = Path(folder) / "points.npy", np.arange(size) % len(source)
            points = np.lib.format.open_memmap(file, "w+", np.float32, (size, *source.points.shape[1:]))
            for start in range(0, size, len(source)):
                points[start : start + len(source)] = source.points[: size - start]
            points.flush()
            bare = replace(dataset, train=empty, test=empty)
            seconds, megabytes = pool.apply(measure, (bare, file, source.labels[picks]))
            figures = [f"{points.nbytes / 2**20:.0f}", f"{seconds:.1f}", f"{seconds / size * 1e6:.0f}"]
            rows.append([f"{size:,}", *figures, f"{megabytes:.0f}"])
    report(
        "training_scale",
        "Training as the data grows",
        "python bench/training_scale.py DATA",
        "One epoch of the encoder, the feature pass and one epoch of the classifier.",
        table(["clouds", "data, MiB", "seconds", "µs a cloud", "peak memory, MiB"], rows),
    )


if __name__ == "__main__":
    main()
