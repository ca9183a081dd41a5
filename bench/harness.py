"""Timing and reporting that all benchmarks share."""

import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch

RESULTS = Path(__file__).parent / "results"


def race(contenders: Mapping[str, Callable[[], object]], rounds: int = 7, seconds: float = 0.1) -> dict[str, float]:
    """Each contender's seconds a call: the median of `rounds` turns of about `seconds`.

    Contenders take turns, so a drift in the machine's speed falls on all alike. Each is called once beforehand.
    """
    for call in contenders.values():
        call()
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(0.15)  # lets the previous contender's threads stop spinning
            calls, start = 0, time.perf_counter()
            while not calls or time.perf_counter() - start < seconds:
                call()
                calls += 1
            turns[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times) for name, times in turns.items()}


def status_bytes(field: str) -> int:
    """A size from this process's status, such as VmRSS. Linux only."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def machine() -> str:
    capability = torch.backends.cpu.get_cpu_capability()
    name = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        models = [line for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        name = models[0].partition(":")[2].strip() if models else name
    return f"{name} ({capability}), {torch.get_num_threads()} threads, torch {torch.__version__}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def report(name: str, title: str, command: str, *sections: str) -> None:
    """Print a benchmark's results, and write them to results/NAME.md."""
    text = "\n\n".join([f"# {title}", f"`{command}` on {machine()}.", *sections]) + "\n"
    print(text)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(text)
