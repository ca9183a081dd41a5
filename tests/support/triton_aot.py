"""Compiles the Triton kernels for a GPU that is not there, by running the backend with every launch cut short.

Arguments and options are thus the real ones, and so is Triton's choice of when to compile again. It needs a process
without TRITON_INTERPRET:  python -m support.triton_aot CAPABILITY CASE...  prints one JSON record a kernel.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from neaw_kernels import engine
from neaw_kernels.backends.triton import TritonBackend, tiles
from neaw_kernels.rules import RULES, Rule
from neaw_kernels.structures import Points, Update
from support.gpus import GPUS

# Sizes that Triton would tell apart: 1, multiples of 16, others, and more than 2^31 points in all.
OTHER_SIZES = [(1, 1, 1), (16, 1024, 64), (3, 1001, 5), (70000, 40000, 17)]


def run_case(case, B, N, K):
    """`case` is op:D:dtype, then any of :one-hot and :padded. Meta tensors have sizes, but take no memory."""
    op, D, dtype, *flags = case.split(":")
    D, floats, ints = (
        int(D),
        {"dtype": getattr(torch, dtype), "device": "meta"},
        {"dtype": torch.int64, "device": "meta"},
    )
    index = torch.empty(B, N, **ints) if "one-hot" in flags else None
    x = torch.empty((B, N, D) if index is None else (B, N), **floats)
    points, weight = (
        Points(x, index, torch.empty(B, **ints) if "padded" in flags else None),
        torch.empty(K, D, **floats),
    )
    update = Update([weight], [torch.empty_like(weight)], torch.tensor(0.1, dtype=torch.float64))
    backend, gated = TritonBackend(), Rule(*RULES["neaw"])
    if op == "encode":
        engine.encode(backend, points, [weight], False)
    elif op == "gate":
        out = engine.assign(backend, points, weight, False)
        engine.apply(backend, update, [engine.delta(backend, points, weight, out, gated, None, False)], x.sum(), False)
    else:
        engine.step(backend, points, update, Rule(*RULES[op]), None, False)


def describe(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    ptx = kernel.asm["ptx"]
    return {
        "name": kernel.name,
        "shared": kernel.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "stack": int(re.search(r"STACK:(\d+)", usage)[1]),
        "matrix_units": "mma" in ptx and bool(re.search(r"\b(wgmma\.mma_async|mma\.sync)", ptx)),
        "tf32": ".tf32" in ptx,
        "float_atomics": bool(re.search(r"\b(atom|red)\.\S*\.f(16|32|64)", ptx)),
    }


def compile_cases(capability, cases):
    """Yields each case, each kernel that it is the first to need, and whether only other sizes needed it."""
    target = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
    )
    run, launched, seen = triton.JITFunction.run, [], set()

    def compile_only(self, *args, warmup, **options):
        launched.append(run(self, *args, warmup=True, **options))

    gpu = tiles.Gpu(*GPUS[capability])
    with mock.patch.object(triton.JITFunction, "run", compile_only), mock.patch.object(tiles, "gpu", lambda _: gpu):
        for case in cases:
            for again, sizes in enumerate([(2, 300, 100), *OTHER_SIZES]):
                run_case(case, *sizes)
                for kernel in launched:
                    if kernel.hash not in seen:
                        seen.add(kernel.hash)
                        yield case, kernel, bool(again)
                launched.clear()


if __name__ == "__main__":
    for case, kernel, again in compile_cases(int(sys.argv[1]), sys.argv[2:]):
        print(json.dumps({"case": case, "recompiled": again, **describe(kernel)}), flush=True)
