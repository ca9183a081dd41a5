"""Times every op, layer, estimator and command beside its baselines, and writes the tables and the plot."""

import argparse
import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from bench.harness import RESULTS, machine
from bench.matrix import catalogue, peers, plot, report
from bench.matrix.measure import CONTENDERS, machine_peak, measure
from bench.matrix.memory import peak_memory
from neaw.storage import atomic_write


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.matrix", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=RESULTS, help="the folder for matrix.json, matrix.md and matrix.png")
    add("--only", metavar="REGEX", help="measure the cells whose name or group matches; keep the rest")
    add("--resume", action="store_true", help="keep the cells that matrix.json already holds")
    add("--seed", type=int, default=catalogue.SEED, help="of the cells with drawn shapes")
    add("--draw", type=int, default=catalogue.DRAWN, metavar="COUNT", help="how many of those")
    add("--against", nargs="*", choices=CONTENDERS, default=CONTENDERS, help="the baselines; all by default")
    add("--rounds", type=int, default=5, help="turns of each contender; 0 only checks results and fills the caches")
    add("--cpu-time", action="store_true", help="count CPU time, for rough figures on one thread of a busy machine")
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> None:
    options = _arguments(words)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # its workers would start up while a cell is timed
    clock, path = time.process_time if options.cpu_time else time.perf_counter, options.out / "matrix.json"
    cells = catalogue.by_name(options.seed, options.draw)
    chosen = [cell for cell in cells.values() if re.search(options.only or "", f"{cell.name}\n{cell.group}", re.M)]
    if not chosen:
        raise SystemExit(f"no cell's name or group matches {options.only}")
    if "peers" in options.against and peers.missing():
        raise SystemExit(
            f"not installed: {', '.join(peers.missing())}. Run `pip install --group bench`, or use --against"
        )
    if not options.rounds:
        for cell in chosen:
            print(cell.name, measure(cell, options.against, 0, clock), flush=True)
        return

    setting = machine() + ", CPU time" * options.cpu_time
    stored = json.loads(path.read_text()) if path.exists() and (options.resume or options.only) else None
    if stored and stored["machine"] != setting:
        raise SystemExit(f"{path} was measured on {stored['machine']}, and this is {setting}; choose another --out")
    run = stored or {"machine": setting, "peak": machine_peak(clock), "cells": {}}
    run["cells"] = {name: result for name, result in run["cells"].items() if name in cells}
    options.out.mkdir(parents=True, exist_ok=True)
    print(" | ".join(report.HEADER))
    for cell in chosen:
        if options.resume and cell.name in run["cells"]:
            continue
        result = {"group": cell.group, "series": cell.series} | measure(cell, options.against, options.rounds, clock)
        if "memory" not in result:  # a command has reported its own
            eager = "eager" in result["seconds"] and not result["sliced"]
            result["memory"] = peak_memory(cell.name, options.seed, options.draw, eager)
        run["cells"][cell.name] = result
        print(report.Row(cell.name, result, run["peak"]), flush=True)
        with atomic_write(path) as temporary:
            temporary.write_text(json.dumps(run, indent=1) + "\n")
    (options.out / "matrix.md").write_text(report.page(run), encoding="utf-8")
    plot.draw(run, options.out / "matrix.png")
    print(f"wrote matrix.json, matrix.md and matrix.png in {options.out}")


if __name__ == "__main__":
    main()
