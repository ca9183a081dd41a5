"""The equivalence suite on the GPU kernels' own source: Triton's under its interpreter, CUDA's under the sanitizers.

Each needs a process that starts with the right environment, so each test here runs pytest again.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import emulation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton and the emulation need Linux")
SUITE = ["tests/ops", "tests/gpu/test_kernels.py"]


def run_tests(backend, environment, *tests):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    # Output is not captured at the descriptors, or a sanitizer's report would be lost with the process.
    command = [sys.executable, "-m", "pytest", "-qx", "--capture=sys", "-pno:cacheprovider", "-k", backend, *tests]
    environment = {**inherited, "CUDA_VISIBLE_DEVICES": "", **environment}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), "tests"]))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, env=environment, cwd=emulation.ROOT, check=False, **options)


def assert_passed(result):
    assert result.returncode == 0, result.stdout[-8000:]
    assert re.search(r"\d+ passed", result.stdout), "every test was skipped"


@pytest.fixture(scope="module")
def plumbing(tmp_path_factory):
    return emulation.build_plumbing(tmp_path_factory.mktemp("plumbing"))


@pytest.mark.parametrize("shard", ["0/2", "1/2"])
def test_triton_under_the_interpreter(shard):
    assert_passed(run_tests("triton", {"TRITON_INTERPRET": "1"}, "-psupport.shard", f"--shard={shard}", *SUITE))


@pytest.mark.parametrize("sanitizer", emulation.SANITIZERS)
def test_cuda_under_a_sanitizer(tmp_path, plumbing, sanitizer):
    assert_passed(run_tests("cuda", emulation.build(tmp_path, plumbing, sanitizer), *SUITE))


def test_a_missing_barrier_is_noticed(tmp_path, plumbing):
    """The race detector would be just as silent if it saw nothing."""
    source = shutil.copytree(emulation.ROOT / "csrc", tmp_path / "csrc")
    kernel = source / "cuda/update.cuh"
    kernel.write_text(kernel.read_text().replace("__syncthreads();", "", 1))
    result = run_tests("cuda", emulation.build(tmp_path, plumbing, "thread", source), "tests/gpu/test_kernels.py")
    assert "ThreadSanitizer: data race" in result.stdout
