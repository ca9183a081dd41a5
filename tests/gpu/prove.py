"""Proves the GPU kernels on real hardware: builds, tests, runs compute-sanitizer, and prints the benchmark's tables.

It needs torch, triton, numpy, pytest, hypothesis, pybind11, cmake, ninja and the CUDA toolkit, and installs nothing.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/prove"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider"]
SUITE = ["tests/ops", "tests/gpu/test_kernels.py", "tests/gpu/test_on_a_gpu.py"]
SUITE += ["tests/losses/test_triton_stages.py::test_the_kernels_match_autograd_on_a_gpu"]
SANITIZED = ["tests/gpu/test_kernels.py", "tests/ops/test_bad_input.py::test_unchecked_garbage_stays_in_bounds"]
BENCHMARK_SHARE = 0.3  # of the time limit, kept free whatever the tests take


class Proof:
    def __init__(self, logs, environment):
        self.logs, self.environment, self.verdicts = logs, environment, {}

    def run(self, deadline, commands):
        """Run the named commands side by side, each into its own log. Returns whether all passed."""
        start, processes = time.monotonic(), {}
        for name, command in commands.items():
            with self.log(name).open("w") as log:
                processes[name] = subprocess.Popen(command, cwd=ROOT, env=self.environment, stdout=log, stderr=log)
        for name, process in processes.items():
            try:
                verdict = "FAILED" if process.wait(max(deadline - time.monotonic(), 0)) else "passed"
            except subprocess.TimeoutExpired:
                process.terminate()
                verdict = "OUT OF TIME"
            lines = self.log(name).read_text().splitlines()
            print(f"{name}: {verdict} by {time.monotonic() - start:.0f} s", flush=True)
            print(*(f"    {line}" for line in lines[-1 if verdict == "passed" else -30 :]), sep="\n", flush=True)
            self.verdicts[name] = verdict
        return all(self.verdicts[name] == "passed" for name in commands)

    def log(self, name):
        return self.logs / f"{name.replace(' ', '-')}.log"


def sanitizer_commands(sanitizer):
    """Triton places its own barriers, so races and barriers are checked in the CUDA kernels alone."""
    common = [sanitizer, "--error-exitcode", "1", "--report-api-errors", "no"]
    # Inside the blocks of torch's allocator, a stray access would go unseen.
    memcheck = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", *common, "--tool", "memcheck"]
    commands = {f"memcheck {name}": [*memcheck, *PYTEST, "-k", name, *SANITIZED] for name in ("triton", "cuda")}
    for tool in ("racecheck", "synccheck"):
        commands[f"{tool} cuda"] = [
            *common,
            "--tool",
            tool,
            "--kernel-name",
            "kns=neaw",
            *PYTEST,
            "-k",
            "cuda",
            *SANITIZED,
        ]
    return commands


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run all that a CPU can, with Triton's interpreter")
    parser.add_argument("--minutes", type=float, default=7.8, help="stop what is still running by then")
    parser.add_argument("--logs", type=Path, default=BUILD / "logs")
    arguments = parser.parse_args()
    seconds = 60 * arguments.minutes
    end = time.monotonic() + seconds
    tests_end = end - BENCHMARK_SHARE * seconds

    import torch

    folders = [Path(sys.executable).parent, Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"]
    path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    sanitizer = shutil.which("compute-sanitizer", path=path)
    if not arguments.rehearse and not torch.cuda.is_available():
        parser.error("torch sees no GPU; --rehearse runs the parts that need none")
    arguments.logs.mkdir(parents=True, exist_ok=True)
    environment = {
        **os.environ,
        "PATH": path,
        "PYTHONPATH": os.pathsep.join(map(str, [BUILD / "lib", ROOT, ROOT / "tests"])),
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": "1",
        "NEAW_CUDA": "1",
        "TRITON_INTERPRET": str(int(arguments.rehearse)),
        **({"CUDA_VISIBLE_DEVICES": ""} if arguments.rehearse else {}),
    }
    proof = Proof(arguments.logs.resolve(), environment)

    configure = ["cmake", "-S", ROOT, "-B", BUILD, "-GNinja", f"-DPython_EXECUTABLE={sys.executable}"]
    if proof.run(tests_end, {"configure": configure}) and proof.run(tests_end, {"build": ["cmake", "--build", BUILD]}):
        # Most of the suite's time goes into compiling Triton kernels, which takes cores.
        shards = min(max(len(os.sched_getaffinity(0)) - 4, 1), 12)
        suite = [*PYTEST, "-psupport.shard", "-k", "triton or cuda", *SUITE]
        commands = {f"suite {n + 1} of {shards}": [*suite, f"--shard={n}/{shards}"] for n in range(shards)}
        if sanitizer and not arguments.rehearse:
            commands |= sanitizer_commands(sanitizer)
        elif not arguments.rehearse:
            proof.verdicts["compute-sanitizer"] = "NOT FOUND"
        proof.run(tests_end, commands)
        if proof.run(end, {"benchmark": [sys.executable, "bench/gpu.py", *["--rehearse"] * arguments.rehearse]}):
            print("\n" + proof.log("benchmark").read_text())

    faults = [f"{name} {verdict}" for name, verdict in proof.verdicts.items() if verdict != "passed"]
    print(
        "; ".join(faults) or ("The rehearsal passed" if arguments.rehearse else "All passed"), f"(logs: {proof.logs})"
    )
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
