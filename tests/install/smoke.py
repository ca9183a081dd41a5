"""Runs the main jobs briefly on whatever `neaw` is installed, in the current folder. It needs no test tools."""

import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch


def neaw(command):
    program = Path(sys.executable).with_name("neaw")
    printed = subprocess.run([program, *command.split()], stdout=subprocess.PIPE, text=True, check=True).stdout
    print(printed, end="")
    return printed


def openmp_runtimes():
    return set(re.findall(r"\S+/lib[gi]?omp\b\S*", Path("/proc/self/maps").read_text()))


print("torch", torch.__version__)
torchs = openmp_runtimes()

import neaw_kernels  # noqa: E402

assert Path(neaw_kernels.__file__).is_relative_to(sys.prefix), "this is the checkout, not the installed package"
for module in pkgutil.iter_modules():
    if module.name.startswith("_neaw_"):
        neaw_kernels.native.load(module.name)
assert openmp_runtimes() == torchs, f"a second OpenMP runtime would compete with torch's: {openmp_runtimes()}"

os.environ |= {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
assert re.search(r"CPU threads: +2$", neaw("doctor"), re.MULTILINE)

neaw("train --data shapes --points 256 --epochs 2 --classifier-epochs 20 --out run")
assert json.loads(Path("run/metrics.json").read_text())["test_accuracy"] > 0.4  # chance is 0.1
np.savetxt("cloud.xyz", np.random.default_rng(0).normal(size=(500, 3)))
assert neaw("predict run cloud.xyz").startswith("cloud.xyz\t")

neaw("rhm train --rule wta --levels 2 --vocab 6 --out rhm")
assert json.loads(Path("rhm/metrics.json").read_text())["solved"]
