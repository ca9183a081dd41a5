"""The same bits on every run, at every thread count, and from any thread or process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import neaw_kernels as nk
from support.inputs import KINDS, assert_same_bits, copies, stack


def everything(ops, x, weights):
    weights = copies(weights)
    results = [*ops.wta_step(x, weights[0], 0.5, "kmeans"), ops.stack_step(x, weights, 0.5, "oja")]
    ops.stack_steps(x, [0, 0], 1, weights, 0.5)
    out = ops.wta(x, weights[0].requires_grad_())
    return [*results, *weights, *torch.autograd.grad(out.winner_dist.sum() + out.nearest_dist.sum(), weights[0])]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("clouds", "points"), [(1, 1500), (1, 13000), (7, 500)])
def test_equal_bits_at_any_thread_count(kernels, set_threads, kind, clouds, points):
    x, weights = stack(kind, clouds, points, (40, 70, 100))
    set_threads(1)
    expected = everything(kernels, x, weights)
    for threads in (2, 3):
        set_threads(threads)
        assert_same_bits(everything(kernels, x, weights), expected)


def test_calls_from_two_python_threads(set_threads):
    set_threads(2)
    cases = [stack(kind, 4, 2000) for kind in KINDS * 2]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda case: everything(nk, *case), cases))
    for case, result in zip(cases, results, strict=True):
        assert_same_bits(result, everything(nk, *case))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_calls_in_a_forked_dataloader_worker(set_threads):
    x, weights = stack(clouds=4, points=2000)
    set_threads(2)
    expected = nk.stack_encode(x, weights)  # starts the threads that a child will lack

    def encode(_):
        torch.set_num_threads(2)
        return nk.stack_encode(x, weights)

    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 300}
    (features,) = torch.utils.data.DataLoader([0], collate_fn=encode, **options)
    assert torch.equal(features, expected)


FORK_BEFORE_A_MODULE_LOADS = """
import os, signal, sys, torch, neaw_kernels as nk
torch.set_num_threads(2)
x, weight = torch.randn(4, 8192, 3), torch.randn(64, 3)
nk.wta(x, weight)
assert "_neaw_checks" not in sys.modules
if not os.fork():
    signal.alarm(60)
    nk.checks.values.magnitudes("x", x)
    os._exit("_neaw_checks" not in sys.modules)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_module_that_a_forked_child_loads_first_does_not_hang():
    subprocess.run([sys.executable, "-c", FORK_BEFORE_A_MODULE_LOADS], check=True)
