import os
import subprocess
import sys

import pytest
import torch

from neaw_kernels.backends import choose
from neaw_kernels.backends.cpu import CpuBackend


def test_auto_takes_the_kernels_and_never_the_reference():
    assert isinstance(choose("auto", torch.device("cpu")), CpuBackend)
    with pytest.raises(ValueError, match="no kernels for mps tensors"):
        choose("auto", torch.device("mps"))


def test_the_environment_picks_what_auto_takes_on_a_gpu():
    code = "import torch; from neaw_kernels.backends import choose; print(choose('auto', torch.device('cuda')))"
    environment = os.environ | {"NEAW_GPU_BACKEND": "reference"}
    assert "ReferenceBackend" in subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
