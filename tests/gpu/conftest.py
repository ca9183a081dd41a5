import pytest

from support.backends import GPU_TARGETS


@pytest.fixture(params=GPU_TARGETS, ids=lambda target: target.name)
def ops(request):
    """The Triton and the CUDA backend, real or emulated, with new tensors on their device."""
    with request.param.placing_tensors():
        yield request.param
