import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from support.loss_cases import LOSSES, assert_matches_plain, make_case

pytest.importorskip("triton")


def in_own_process(*arguments, interpret):
    environment = os.environ | {"TRITON_INTERPRET": str(int(interpret))}
    command = [sys.executable, "-m", "support.loss_triton", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_kernels_match_autograd_in_the_interpreter():
    in_own_process("interpret", interpret=True)


@pytest.mark.parametrize("capability", ["80", "90"])
def test_the_kernels_compile(capability):
    assert len(in_own_process("compile_for", capability, interpret=False).split()) == 10


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("options", [{"shape": (2, 300, 270)}, {"shape": (70, 300)}, {"pairs": True}, {"table": 5}])
def test_the_kernels_match_autograd_on_a_gpu(name, options):
    case = make_case(name, **options)
    assert_matches_plain(name, {key: value.cuda() if torch.is_tensor(value) else value for key, value in case.items()})
