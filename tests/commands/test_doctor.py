import pytest
import torch
from typer.testing import CliRunner

from neaw.cli import build_app
from neaw_kernels import backends, native
from neaw_kernels.backends.cpu import CpuBackend


@pytest.fixture(autouse=True)
def _compiled_backends_only(monkeypatch):
    quick = [(name, device) for name, device in backends.available() if name.startswith(("cpu", "reference"))]
    monkeypatch.setattr(backends, "available", lambda: quick)


def test_doctor_checks_each_backend():
    result = CliRunner().invoke(build_app(), ["doctor"])
    assert result.exit_code == 0, result.output
    assert torch.__version__ in result.output
    assert "backend cpu:baseline on cpu: ok" in result.output


def test_doctor_fails_on_a_wrong_backend(monkeypatch):
    right = CpuBackend.fused_assign

    def wrong(*args):
        out = right(*args)
        return out._replace(value=out.value * 1.01)

    monkeypatch.setattr(CpuBackend, "fused_assign", wrong)
    result = CliRunner().invoke(build_app(), ["doctor"])
    assert result.exit_code == 1
    assert "backend cpu:baseline on cpu: FAILED: AssertionError: value is off" in result.output
    assert "backend reference on cpu: ok" in result.output


def test_a_stale_native_module_is_refused(monkeypatch):
    monkeypatch.setattr(native, "INTERFACE_VERSION", -1)
    with pytest.raises(ImportError, match="interface version"):
        native.load.__wrapped__("_neaw_cpu")
