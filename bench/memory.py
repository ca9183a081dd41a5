"""Peak memory of one huge cloud, beyond its inputs and outputs. Linux only: it reads the process's high-water mark."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from harness import report, table

import neaw_kernels as nk

POINTS, NEURONS = 10**7, 1024


def status_bytes(field: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def measure(name: str, call: Callable[[], nk.WTAOutput]) -> list[str]:
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = status_bytes("VmRSS"), time.perf_counter()
    out = call()
    seconds, outputs = time.perf_counter() - start, sum(tensor.nbytes for tensor in out)
    return [name, f"{seconds:.2f}", f"{outputs / 1e6:.0f}", f"{(status_bytes('VmHWM') - before - outputs) / 1e6:.1f}"]


def main() -> None:
    torch.manual_seed(0)
    x, weight = torch.randn(POINTS, 3), torch.randn(NEURONS, 3)
    code, second = nk.OneHot(torch.randint(128, (POINTS,)), torch.rand(POINTS)), torch.randn(NEURONS, 128) / 11
    rows = [
        measure("wta, D=3", lambda: nk.wta(x, weight)),
        measure("wta_step, D=3, neaw", lambda: nk.wta_step(x, weight, 0.01)),
        measure("wta_step, D=3, kmeans", lambda: nk.wta_step(x, weight, 0.01, "kmeans")),
        measure("wta_step, one-hot D=128, neaw", lambda: nk.wta_step(code, second, 0.01)),
    ]
    results = table(["call", "seconds", "outputs, MB", "beyond inputs and outputs, MB"], rows)
    report("memory", f"One cloud of {POINTS:,} points against {NEURONS} neurons", "python bench/memory.py", results)


if __name__ == "__main__":
    main()
