"""Installs the project by each route into a new environment, and runs smoke.py there.

`make installs` runs this file. Its name keeps it out of `make test`, since it downloads several GB.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OLDEST_TORCH = next(re.sub(">=(.*)", r"==\1.0", need) for need in PROJECT["project"]["dependencies"] if "torch" in need)
TORCH = os.environ.get("TORCH", "torch")
UNSET = ("PYTHONPATH", "NEAW_CUDA", "CUDACXX", "CUDA_HOME", "CUDA_PATH", "PYTHONDONTWRITEBYTECODE")
NVCCS = [nvcc for folder in (*os.get_exec_path(), "/usr/local/cuda/bin") if (nvcc := Path(folder, "nvcc")).exists()]
CPU_MODULES = {f"_neaw_{path.parent.name}" for path in ROOT.glob("csrc/*/CMakeLists.txt")} - {"_neaw_cuda"}
# Those that lean on the compiler, or on torch's private names.
SLICE = [
    *(f"ops/test_{name}.py" for name in ("boxes", "direct_calls", "gradients", "moments", "range_checks")),
    *(f"ops/test_{name}.py" for name in ("stack", "threads", "updates", "wide")),
    "ops/test_compile.py::test_opcheck",
    "layers/test_conv_cpu.py",
    "layers/test_optimisers.py",
    "losses/test_values.py",
    "training/test_classifier_steps.py",
]


def run(*command, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
    subprocess.run(command, cwd=cwd, env=inherited | variables, check=True)


def install_and_try(folder, torch, package, **variables):
    """Returns the names of the native modules that were installed."""
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", folder / "venv")
    run(python, "-m", "pip", "install", "-q", "--no-compile", torch, package, cwd=folder, **variables)
    run(python, ROOT / "tests/install/smoke.py", cwd=folder, NEAW_CACHE_DIR=str(folder / "cache"))
    return {module.name.partition(".")[0] for module in folder.glob("venv/lib/*/site-packages/_neaw_*")}


def run_slice(folder):
    python = folder / "venv/bin/python"
    run(python, "-m", "pip", "install", "-q", "--no-compile", "hypothesis", "pytest>=9")
    run(python, "-m", "pytest", "-q", "-k", "not reference", *(ROOT / "tests" / test for test in SLICE), cwd=folder)


@pytest.fixture(scope="session")
def without_nvcc(tmp_path_factory):
    toolchain = tmp_path_factory.mktemp("toolchain") / "hide.cmake"
    toolchain.write_text(f'set(CMAKE_IGNORE_PATH "{";".join(str(nvcc.parent) for nvcc in NVCCS)}")\n')
    return {"CMAKE_TOOLCHAIN_FILE": str(toolchain)}


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    return tmp_path_factory.mktemp("dist")


@pytest.fixture(scope="session")
def sdist(dist):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", dist, ROOT)
    return next(dist.glob("*.tar.gz"))


@pytest.fixture(scope="session")
def wheel(sdist, dist, without_nvcc):
    """Built from the sdist, and repaired as the workflow's wheels are."""
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", dist, sdist, **without_nvcc)
    repair = shlex.split(PROJECT["tool"]["cibuildwheel"]["linux"]["repair-wheel-command"])
    paths = {"wheel": next(dist.glob("*.whl")), "dest_dir": dist / "repaired"}
    run(*(word.format(**paths) for word in repair))
    return next(paths["dest_dir"].glob("*.whl"))


@pytest.mark.parametrize("torch", [OLDEST_TORCH, "torch"], ids=["oldest", "newest"])
def test_one_wheel_built_without_nvcc_serves_each_torch(wheel, torch, tmp_path):
    assert install_and_try(tmp_path, torch, wheel) == CPU_MODULES
    run_slice(tmp_path)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_the_sdist_builds_with_clang(sdist, without_nvcc, tmp_path):
    log = tmp_path / "pip.log"
    assert install_and_try(tmp_path, TORCH, sdist, CXX="clang++", PIP_LOG=str(log), **without_nvcc) == CPU_MODULES
    assert "compiler identification is Clang" in log.read_text()
    run_slice(tmp_path)


def test_a_git_url_installs_the_last_commit_with_cuda_where_there_is_nvcc(tmp_path):
    expected = CPU_MODULES | ({"_neaw_cuda"} if NVCCS else set())
    assert install_and_try(tmp_path, TORCH, f"git+{ROOT.as_uri()}") == expected
