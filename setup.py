"""Builds the native modules that CMakeLists.txt lists; everything else is in pyproject.toml."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def run(self) -> None:
        destination = ROOT if self.inplace or self.editable_mode else Path(self.build_lib).resolve()
        for stale in destination.glob("_neaw_*.so"):
            stale.unlink()
        # A kept CMake cache would point at the tools of pip's previous, deleted build environment.
        with tempfile.TemporaryDirectory() as build:
            tools = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dpybind11_DIR={pybind11.get_cmake_dir()}"]
            subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *tools], check=True)
            subprocess.run(["cmake", "--build", build], check=True)
            subprocess.run(["cmake", "--install", build, "--prefix", destination, "--strip"], check=True)


setup(
    packages=find_packages(include=["neaw_kernels*"]) + find_packages("python"),
    package_dir={"neaw": "python/neaw"},
    ext_modules=[Extension(f"_neaw_{path.parent.name}", sources=[]) for path in ROOT.glob("csrc/*/CMakeLists.txt")],
    cmdclass={"build_ext": CMakeBuild},
)
