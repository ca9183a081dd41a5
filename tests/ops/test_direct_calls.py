"""The functions skip torch's dispatcher only where nobody could tell."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import neaw_kernels as nk
from neaw_kernels import registry
from support.inputs import assert_same_bits, layer


@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_an_ordinary_call_skips_it_and_gives_the_same_bits(monkeypatch, context):
    with context():
        x, weight = layer("narrow")
        expected = torch.ops.neaw.wta(x, weight)
        monkeypatch.delattr(registry, "_overload")
        assert_same_bits(registry.call("wta", x, torch.nn.Parameter(weight)), expected)


@pytest.mark.parametrize("base", [TorchFunctionMode, TorchDispatchMode, torch.Tensor])
def test_modes_and_subclasses_see_the_op(base):
    seen = []

    def watch(_, function, types, args=(), kwargs=None):
        seen.append(function)
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})

    x, weight = layer("narrow")
    if base is torch.Tensor:
        nk.stack_encode(x, [weight.as_subclass(type("Watched", (base,), {"__torch_function__": classmethod(watch)}))])
    else:
        hook = "__torch_function__" if base is TorchFunctionMode else "__torch_dispatch__"
        with type("Watching", (base,), {hook: watch})():
            nk.stack_encode(x, [weight])
    assert torch.ops.neaw.stack_encode.default in seen


def test_the_profiler_sees_the_op():
    with torch.autograd.profiler.profile() as profile:
        nk.wta(*layer("narrow"))
    assert "neaw::wta" in [event.name for event in profile.function_events]


def test_a_lazily_negated_view_is_resolved():
    x, weight = layer("narrow")
    assert_same_bits(nk.wta(torch._neg_view(x), weight), nk.wta(-x, weight))


def test_a_wrong_type_is_named():
    with pytest.raises(RuntimeError, match="argument 'weight'"):
        nk.wta(torch.ones(4, 3), [[1.0, 2.0, 3.0]])
