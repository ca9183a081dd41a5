"""The kernels compile for real GPUs, within their limits, on a machine that has none.

To try another Triton, put it first on PYTHONPATH.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from support.emulation import ROOT
from support.gpus import GPUS

KERNELS = {
    *("prepare_direct", "sweep_direct", "prepare_matrix", "sweep_matrix", "finish"),
    *("change_nearest", "sum_chunks", "change_won", "add_change"),
}
# op:D:dtype, and flags. Between them, a GPU's cases take every kernel, and its largest tiles.
EVERY_KERNEL = ["neaw:3:float32", "kmeans:128:float32", "gate:128:float32:one-hot:padded"]
CASES = {
    90: [*EVERY_KERNEL, "encode:1000:float32:padded", "oja:40:float64:padded", "encode:9:float64:one-hot"],
    80: EVERY_KERNEL,
    86: ["encode:64:float32", "encode:1000:float32"],
    75: ["encode:1000:float32"],
}
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("capability", CASES)
def test_ahead_of_time_compilation(capability):
    """The cases run on meta tensors, which hold no values, so this also shows that an unchecked step reads none."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests")]))
    command = [sys.executable, "-m", "support.triton_aot", str(capability), *CASES[capability]]
    environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": path}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    kernels = [json.loads(line) for line in output.splitlines()]
    assert {kernel["name"] for kernel in kernels} >= (KERNELS if capability in (80, 90) else {"sweep_matrix"})
    for kernel in kernels:
        assert not kernel["recompiled"], kernel
        assert kernel["shared"] <= GPUS[capability][1], kernel
        assert not kernel["tf32"], kernel
        assert not kernel["float_atomics"], kernel
        if kernel["name"].startswith("sweep"):
            assert kernel["stack"] == 0, kernel
        if kernel["name"] == "sweep_matrix" and capability >= 80 and "float32" in kernel["case"]:
            assert kernel["matrix_units"], kernel


@needs_nvcc
def test_nvcc_spills_nothing(tmp_path):
    targets = [f"-gencode=arch=compute_{capability},code=sm_{capability}" for capability in (75, 80, 90)]
    command = ["nvcc", "-std=c++17", "-fmad=false", "-Werror=all-warnings", "-Xptxas=-v", "-fatbin", *targets]
    files = [f"-I{ROOT / 'csrc'}", ROOT / "csrc/cuda/launch.cu", "-o", tmp_path / "kernels.fatbin"]
    report = subprocess.run([*command, *files], check=True, stderr=subprocess.PIPE, text=True).stderr
    usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert usage == [("0", "0", "0")] * 4 * len(targets), report
    assert max(map(int, re.findall(r"(\d+) bytes smem", report))) <= 48 * 1024


def configure(folder, **environment):
    """Run csrc/cuda/CMakeLists.txt alone, on a machine whose only nvcc is any in `folder`."""
    (folder / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.24)
        project(choice LANGUAGES NONE)
        set(CMAKE_FIND_ROOT_PATH {folder})
        set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)
        add_subdirectory({ROOT}/csrc/cuda cuda)"""
    )
    inherited = {name: value for name, value in os.environ.items() if name not in ("NEAW_CUDA", "CUDACXX")}
    command = ["cmake", "-S", folder, "-B", folder / "build", "-GNinja"]
    result = subprocess.run(command, env={**inherited, **environment}, capture_output=True, text=True, check=False)
    return result.returncode == 0, " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(
    ("broken_nvcc", "setting", "succeeds", "message"),
    [
        (False, "", True, "nvcc was not found: skipping"),
        (False, "1", False, "NEAW_CUDA=1 demands"),
        (False, "yes", False, "NEAW_CUDA is 'yes'"),
        (True, "0", True, "NEAW_CUDA=0: skipping"),
        (True, "", False, "NEAW_CUDA=0 skips it"),
    ],
)
def test_one_variable_demands_or_skips_the_build(tmp_path, broken_nvcc, setting, succeeds, message):
    if broken_nvcc:
        nvcc = tmp_path / "bin/nvcc"
        nvcc.parent.mkdir()
        nvcc.write_text("#!/bin/sh\nexit 1\n")
        nvcc.chmod(0o755)
    succeeded, output = configure(tmp_path, NEAW_CUDA=setting, CUDA_HOME=str(tmp_path))
    assert succeeded == succeeds, output
    assert message in output
