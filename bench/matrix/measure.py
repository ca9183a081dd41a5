"""Checks that a cell's contenders agree, and measures their time."""

import statistics
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from bench.matrix.cell import Call, Cell, Job

Clock = Callable[[], float]
CONTENDERS = ("eager", "compiled", "peers")
TURN = 0.03  # seconds
SETTLE = 0.05  # seconds for another library's threads to stop spinning


def turns(calls: Mapping[str, Call], rounds: int, clock: Clock) -> dict[str, float]:
    """Each call's median seconds. They take turns, so a drift in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if sum(times[name]) > 0.5 and len(times[name]) > 2:  # long calls vary little
                continue
            marks = [clock()]
            while len(marks) == 1 or marks[-1] - marks[0] < TURN:
                call()
                marks.append(clock())
            times[name].append(statistics.median(map(float.__sub__, marks[1:], marks)))
    return {name: statistics.median(values or [0.0]) for name, values in times.items()}


def machine_peak(clock: Clock) -> dict[str, Any]:
    """The best rate of a float32 matrix product in any library here, and of a copy far larger than the caches."""
    square, source = torch.randn(1536, 1536), torch.ones(2**26)
    matrix, target = square.numpy(), source.clone()
    products = {"torch": lambda: square @ square, "NumPy": lambda: matrix @ matrix}
    if torch.backends.mkldnn.is_available():
        blocked = square.to_mkldnn()
        products["oneDNN"] = lambda: torch.nn.functional.linear(blocked, blocked)

    def quickest(call: Call) -> float:
        time.sleep(SETTLE)
        return min(turns({"": call}, 1, clock)[""] for _ in range(6))

    rates = {name: 2 * len(square) ** 3 / quickest(call) for name, call in products.items()}
    bandwidth = 2 * source.nbytes / quickest(lambda: target.copy_(source))
    return {"flops": max(rates.values()), "libraries": rates, "bandwidth": bandwidth}


def _agree(name: str, theirs: Sequence[Any], ours: Sequence[Any], tolerance: float) -> float:
    """The largest relative difference."""
    worst = 0.0
    for number, pair in enumerate(zip(theirs, ours, strict=True)):
        other, own = (torch.as_tensor(part).detach().double() for part in pair)
        difference = float((other - own).norm() / own.norm().clamp(min=1e-30))
        if not difference <= tolerance:
            raise AssertionError(f"{name} differs from ours by {difference:.2g} in result {number}")
        worst = max(worst, difference)
    return worst


def _timed(call: Call, clock: Clock) -> tuple[Any, float]:
    start = clock()
    return call(), clock() - start


def _fastest_peer(job: Job, rounds: int, clock: Clock, only: str | None = None) -> tuple[str, float] | None:
    """Peers run apart from the others, since each library's idle threads would slow the next one down."""
    peers, seconds = {name: call for name, call in job.peers().items() if only in (None, name)}, {}
    expected = job.distances() if peers else None
    for name, call in peers.items():
        time.sleep(SETTLE)
        found, first = _timed(call, clock)
        _agree(name, found, expected, 0.01)
        hopeless = first > 0.05 and first > 3 * min(seconds.values(), default=first)
        seconds[name] = first if hopeless or first > 1 else turns({name: call}, min(rounds, 3), clock)[name]
    time.sleep(SETTLE * bool(peers))
    return min(seconds.items(), key=lambda item: item[1], default=None)


def _measure_processes(job: Job, contenders: Collection[str], rounds: int) -> dict[str, Any]:
    """Against a reference, the quicker of two runs. Nothing is compiled, which would take longer than they do."""
    calls = {"ours": job.ours} | ({"eager": job.plain(False)} if job.plain and "eager" in contenders else {})
    count = 2 if rounds > 1 and "eager" in calls else 1
    runs = [{name: _timed(call, time.perf_counter) for name, call in calls.items()} for _ in range(count)]
    result: dict[str, Any] = {
        "seconds": {name: min(run[name][1] for run in runs) for name in calls},
        "memory": {name: outputs[-1] for name, (outputs, _) in runs[0].items()},
    }
    if "eager" in calls:
        theirs, ours = (job.outcome(runs[0][name][0][:-1]) for name in ("eager", "ours"))
        result["difference"] = _agree("eager", theirs, ours, job.tolerance)
    return result


def measure(cell: Cell, contenders: Collection[str], rounds: int, clock: Clock) -> dict[str, Any]:
    """With `rounds=0` it only checks and compiles."""
    contenders = () if cell.series else contenders
    sliced = cell.share < 1 and bool(contenders)
    job = cell.build(cell.share if sliced else 1.0)
    if job.process:
        return _measure_processes(job, contenders, rounds)
    if "compiled" in contenders:
        torch.compiler.reset()
    calls, result = {}, {}
    expected = job.outcome(job.ours()) if contenders else None
    for name in ("eager", "compiled"):
        if job.plain and name in contenders:
            calls[name] = job.plain(name == "compiled")
            difference = _agree(name, job.outcome(calls[name]()), expected, job.tolerance)
            result["difference"] = max(difference, result.get("difference", 0))
    peer = _fastest_peer(job, rounds, clock) if "peers" in contenders else None
    if not rounds:
        return result
    whole = cell.build(1.0) if sliced else job
    if peer and sliced:  # a tree's time does not grow in proportion
        peer = _fastest_peer(whole, rounds, clock, only=peer[0])
    calls = {"ours": whole.ours} | calls | ({"tenth": cell.build(0.1).ours} if cell.series else {})
    calls["ours"]()
    seconds = turns(calls, rounds, clock)
    seconds |= {name: seconds[name] / cell.share for name in ("eager", "compiled") if name in seconds}
    result["seconds"] = seconds | ({"peer": peer[1]} if peer else {})
    result |= {"flops": whole.flops, "traffic": whole.traffic, "outputs": whole.outputs, "sliced": sliced}
    return result | ({"peer": peer[0]} if peer else {})
