"""Asking for a GPU backend where it cannot run."""

import pytest
import torch

import neaw_kernels as nk
from neaw_kernels import backends


@pytest.mark.parametrize("name", ["triton", "cuda"])
def test_cpu_tensors_are_refused_with_the_cause(name):
    if (name, torch.device("cpu")) in backends.available():
        pytest.skip("emulated")
    with pytest.raises(ValueError, match=r"tensors are on cpu|has no CUDA module|not installed"):
        nk.wta(torch.randn(5, 3), torch.randn(4, 3), backend=name)


@pytest.mark.parametrize(("name", "remedy"), [("auto", "pip install triton"), ("cuda", "NEAW_CUDA=1 pip install")])
def test_a_missing_module_is_named_with_its_remedy(monkeypatch, name, remedy):
    monkeypatch.setattr(backends, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=remedy):
        backends.choose.__wrapped__(name, torch.device("cuda", 99))
