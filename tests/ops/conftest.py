import pytest
import torch

from support.backends import TARGETS


@pytest.fixture(params=TARGETS, ids=lambda target: target.name)
def ops(request):
    """Each backend in turn, with new tensors on its device."""
    with request.param.placing_tensors():
        yield request.param


@pytest.fixture
def kernels(ops):
    """Like `ops`, for large inputs."""
    if ops.name == "reference" or ops.emulated:
        pytest.skip("too large for this backend")
    return ops


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
