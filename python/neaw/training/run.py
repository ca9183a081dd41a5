"""A training that lives in a folder: it shows progress, resumes after a kill, and leaves its results there."""

import sys
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neaw.data import CloudDataset
from neaw.distributed import fail_together, process_group, rank, require_equal_on_ranks, resolve_device, world_size
from neaw.model.plots import plot_activity
from neaw.model.point_model import MODEL_FILE
from neaw.plotting import save_figure
from neaw.settings import Settings
from neaw.storage import METRICS_FILE, leave_no_empty_folders, lock_run_directory, prepare_run_directory, write_json
from neaw.training.checkpoint import Checkpoint
from neaw.training.pipeline import Training
from neaw.training.progress import show_progress
from neaw.training.trainer import Trainer

CHECKPOINT_FILE = "checkpoint.safetensors"
ACTIVITY_FILE = "activity.png"
METRICS_VERSION = 1


def train_run(
    folder: Path,
    load: Callable[[], CloudDataset],
    settings: Settings,
    *,
    source: str = "",
    device: torch.device | str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any] | None:
    """Train on the data that `load` returns, and write the model, the picture and the metrics to `folder`.

    Under torchrun all ranks train the encoder. The first goes on alone and returns the metrics; the others return None.
    """
    started = time.perf_counter()
    device = resolve_device(device)
    with ExitStack() as held:
        with process_group(device):
            first, ranks = rank() == 0, world_size()
            progress = progress and first
            with fail_together():
                if first:
                    _claim(folder, overwrite, held)
            with fail_together():
                dataset = load()
                identity = asdict(settings) | {"data": _fingerprint(dataset)}
                checkpoint = Checkpoint(folder / CHECKPOINT_FILE, identity, overwrite) if first else None
            require_equal_on_ranks(identity, "data and settings")
            training = Training(dataset, settings, device, data_parallel=True)
            if checkpoint is not None:
                checkpoint.attach(training.encoder_trainer)
                if progress:
                    _announce(dataset, training, checkpoint.resumed)
            training.encoder_trainer.synchronize()
            seconds = {"load_seconds": time.perf_counter() - started}
            seconds["encoder_seconds"] = _run_stage(training.encoder_trainer, checkpoint, progress)
        if checkpoint is None:
            return None
        if training.classifier_trainer is not None:
            checkpoint.attach(training.classifier_trainer)
            seconds["classifier_seconds"] = _run_stage(training.classifier_trainer, checkpoint, progress)

        checkpoint.save()
        scores = _write_model(folder, training)
        metrics = {
            "version": METRICS_VERSION,
            "seconds": time.perf_counter() - started,
            **seconds,
            "resumed": checkpoint.resumed,
            "device": str(device),
            "ranks": ranks,
            "data": source,
            **scores,
            "settings": asdict(settings),
            "preprocessing": asdict(dataset.preprocessing),
        }
        write_json(folder / METRICS_FILE, metrics)
        (folder / CHECKPOINT_FILE).unlink()
        return metrics


def _claim(folder: Path, overwrite: bool, held: ExitStack) -> None:
    held.enter_context(leave_no_empty_folders(folder))
    held.enter_context(lock_run_directory(prepare_run_directory(folder, overwrite)))
    if (folder / MODEL_FILE).exists() and not (folder / CHECKPOINT_FILE).exists() and not overwrite:
        raise FileExistsError(f"{folder} holds a model; choose another --out, or pass --overwrite to replace it")


def _fingerprint(dataset: CloudDataset) -> int:
    """A checksum of all that training reads, so that a run never resumes on changed data."""
    checksum = zlib.crc32(repr((dataset.class_names, dataset.train.labels.tolist())).encode())
    for cloud in dataset.train.points:
        checksum = zlib.crc32(np.ascontiguousarray(cloud).data, checksum)
    return checksum


def _announce(dataset: CloudDataset, training: Training, resumed: bool) -> None:
    clouds, schedule = training.train.clouds, training.encoder_trainer.schedule
    classes = f"{len(training.model.class_names)} classes" if training.model.class_names else "no labels"
    lines = [f"note: {note}" for note in dataset.notes]
    lines.append(
        f"{len(clouds)} training and {len(training.held_out.clouds)} held-out clouds of {clouds.points_per_cloud} "
        f"points, {classes}, on {clouds.device}"
    )
    if schedule.steps:
        repeats = f", {schedule.passes_per_epoch} passes an epoch" if schedule.passes_per_epoch > 1 else ""
        rates = ", ".join(f"{rate:.3g}" for rate in np.atleast_1d(schedule.lr))
        lines.append(f"rule {training.settings.rule}: {schedule.steps} steps at lr {rates}{repeats}")
    if resumed:
        lines.append("resuming from the checkpoint")
    print(*lines, sep="\n", file=sys.stderr)


def _run_stage(trainer: Trainer, checkpoint: Checkpoint | None, progress: bool) -> float:
    """Returns the seconds taken."""
    started = time.perf_counter()
    with show_progress(trainer, progress) as advance:

        def after_epoch(_: Trainer) -> None:
            if checkpoint is not None:
                checkpoint.save_if_due()
            advance()

        trainer.run(after_epoch)
    return time.perf_counter() - started


def _write_model(folder: Path, training: Training) -> dict[str, Any]:
    """Returns the model's scores."""
    activity = training.activity()
    scores = training.metrics(activity)
    figure = plot_activity({"before learning": training.initial_activity[-1], "after learning": activity[-1]})
    # A run that is being replaced must not lend its scores to the new model.
    (folder / METRICS_FILE).unlink(missing_ok=True)
    training.model.save(folder / MODEL_FILE)
    save_figure(figure, folder / ACTIVITY_FILE)
    return scores
