"""Builds csrc/cuda for the host, as a `_neaw_cuda` module that takes CPU tensors."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pybind11

from neaw_kernels.native import INTERFACE_VERSION

ROOT = Path(__file__).parents[2]
HOST = Path(__file__).parent / "cuda_host"
COMPILER = ["g++", "-std=c++17", "-fPIC", "-g1", "-ffp-contract=off", "-fcf-protection=none", "-fvisibility=hidden"]
# Each sanitizer's flags, runtime and options. Between them, the builds take both of the kernels' paths by architecture.
SANITIZERS = {
    "address": (
        ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D__CUDA_ARCH__=750"],
        "libasan.so",
        {"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"},
    ),
    "thread": (
        ["-fsanitize=thread", "-D__CUDA_ARCH__=900"],
        "libtsan.so",
        {"TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1"},
    ),
}


def _compile(*arguments):
    return subprocess.run(
        [*COMPILER, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def build_plumbing(folder):
    """The objects that hold no kernel, which every build can share."""
    python = [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
    version = f"-DNEAW_INTERFACE_VERSION={INTERFACE_VERSION}"
    _compile("-c", ROOT / "csrc/cuda/bindings.cpp", f"-I{ROOT / 'csrc'}", *python, version, "-o", folder / "bindings.o")
    _compile("-c", HOST / "scheduler.cpp", "-O2", "-o", folder / "scheduler.o")
    return [folder / "bindings.o", folder / "scheduler.o"]


def build(folder, plumbing, sanitizer, source=ROOT / "csrc"):
    """Build the module into `folder`. Returns the environment in which Python loads it."""
    flags, runtime, options = SANITIZERS[sanitizer]
    kernels = [f"-I{HOST}", f"-I{source}", "-xc++", source / "cuda/launch.cu", "-xnone"]
    _compile("-shared", "-O1", *flags, *kernels, *plumbing, "-o", folder / "_neaw_cuda.so")
    # A sanitizer must load first, and find C++'s exceptions when it does.
    preload = " ".join(_compile(f"-print-file-name={library}") for library in (runtime, "libstdc++.so"))
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {**options, "LD_PRELOAD": preload, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
