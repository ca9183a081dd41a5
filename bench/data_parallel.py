"""From which batch size do more ranks train the encoder faster than one?

torchrun --standalone --nproc-per-node 2 bench/data_parallel.py DATA
"""

import argparse
import statistics
import time

import torch.distributed as dist
from harness import report, table

from neaw import Settings
from neaw.data import load_dataset
from neaw.distributed import process_group, rank, resolve_device, world_size
from neaw.model.clouds import Clouds
from neaw.training import EncoderTrainer, build_encoder

BATCH_SIZES = (4, 16, 32, 64, 128, 256, 1024)
CLOUDS, ROUNDS = 2048, 3


def seconds_a_step(encoder, clouds: Clouds, batch_size: int, data_parallel: bool) -> float:
    settings = Settings(epochs=1, batch_size=batch_size, lr=0.01)
    times = []
    for _ in range(ROUNDS):
        trainer = EncoderTrainer(encoder, clouds, settings, data_parallel)
        start = time.perf_counter()
        trainer.run()
        times.append((time.perf_counter() - start) / trainer.schedule.steps)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    points = load_dataset(arguments.data).train.points
    clouds = Clouds(points[:: max(1, len(points) // CLOUDS)][:CLOUDS], device)
    encoder = build_encoder(Settings(), clouds.columns).to(device)
    EncoderTrainer(encoder, clouds, Settings(epochs=2)).run()

    with process_group(device):
        if world_size() == 1:
            parser.error("start this with torchrun and at least two processes")
        rows = []
        for batch_size in BATCH_SIZES:
            alone = seconds_a_step(encoder, clouds, batch_size, False) if rank() == 0 else 0.0
            dist.barrier()
            together = seconds_a_step(encoder, clouds, batch_size, True)
            rows.append([batch_size, f"{alone * 1e3:.2f}", f"{together * 1e3:.2f}", f"{alone / together:.2f}x"])
        if rank() == 0:
            exchanged = 4 * (sum(weight.numel() for weight in encoder.weights) + 1)
            report(
                "data_parallel",
                "The encoder's step over several ranks",
                f"torchrun --standalone --nproc-per-node {world_size()} bench/data_parallel.py DATA",
                f"{dist.get_backend()} on {device.type}, clouds of {clouds.points_per_cloud} points. "
                f"A step makes one all-reduce of {exchanged:,} bytes.",
                table(["clouds a step", "1 rank, ms", f"{world_size()} ranks, ms", "speed-up"], rows),
            )


if __name__ == "__main__":
    main()
