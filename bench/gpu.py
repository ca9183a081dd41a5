"""The GPU targets: the paper's step against plain PyTorch, and dense k-means steps against flash-kmeans.

With --rehearse it runs tiny sizes on the CPU, to try the script; those times mean nothing and are not saved.
"""

import argparse
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from baselines import PAPER_WIDTHS, dense_step, paper_weights
from harness import race, report, table
from torch import Tensor

import neaw_kernels as nk
from neaw_kernels import backends

LR = 1e-4  # so low that the weights stay in the state that is being measured


class Sizes(NamedTuple):
    device: str
    batches: tuple[int, ...]
    cloud: int
    steps: int  # between two waits for the GPU
    points: int
    neurons: int
    square: int
    rounds: int


FULL = Sizes("cuda", (4, 256), 1024, 32, 10**6, 1024, 8192, 5)
REHEARSAL = Sizes("cpu", (2,), 32, 1, 300, 20, 128, 1)


class Ceilings(NamedTuple):
    """Measured, a second."""

    bytes: float
    float32: float
    float16: float

    def floor(self, moved: float, float32: float = 0, float16: float = 0) -> float:
        return max(moved / self.bytes, float32 / self.float32, float16 / self.float16)


def timed(contenders: Mapping[str, Callable[[], object]], sizes: Sizes, repeats: int = 1) -> dict[str, float]:
    def finished(call: Callable[[], object]) -> None:
        for _ in range(repeats):
            call()
        if sizes.device == "cuda":
            torch.cuda.synchronize()

    seconds = race({name: partial(finished, call) for name, call in contenders.items()}, sizes.rounds)
    return {name: own / repeats for name, own in seconds.items()}


def measure_ceilings(sizes: Sizes) -> Ceilings:
    single = torch.randn(sizes.square, sizes.square, device=sizes.device)
    half, copy = single.half(), torch.empty_like(single)
    calls = {"copy": lambda: copy.copy_(single), "float32": lambda: single @ single, "float16": lambda: half @ half}
    seconds, operations = timed(calls, sizes, repeats=10), 2 * sizes.square**3
    return Ceilings(
        2 * single.nbytes / seconds["copy"], operations / seconds["float32"], operations / seconds["float16"]
    )


def captured(call: Callable[[], object]) -> Callable[[], None]:
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def step_rows(batch: int, sizes: Sizes, ceilings: Ceilings) -> list[list[object]]:
    directions = torch.randn(sizes.steps * batch, sizes.cloud, 3, device=sizes.device)
    data = torch.nn.functional.normalize(directions, dim=2) * torch.rand_like(directions[:, :1])  # ellipsoids
    order, lr = torch.arange(len(data), device=sizes.device), torch.tensor(LR, device=sizes.device)
    trained = paper_weights(sizes.device)
    nk.stack_steps(data, order[torch.arange(1600) % len(data)], 4, trained, 0.49 * sizes.cloud / 400)
    ours, theirs = ([weight.clone() for weight in trained] for _ in range(2))
    nk.stack_step(data[:batch], ours, 10.0)
    dense_step(data[:batch], theirs, 10.0)
    assert (ours[0] - theirs[0]).norm() < 0.2 * (ours[0] - trained[0]).norm(), "the baseline takes another step"

    def own_weights() -> list[Tensor]:
        weights = [weight.clone() for weight in trained]
        for tensor in (*weights, lr):
            torch._dynamo.mark_static_address(tensor)  # or torch.compile would not graph a step that changes them
        return weights

    def epoch(step: Callable[..., object]) -> Callable[[], None]:
        weights, batches = own_weights(), data.split(batch)

        def run() -> None:
            for x in batches:
                step(x, weights, lr)

        return run

    # Inductor's CPU code takes minutes to build and would rehearse nothing.
    options = {"mode": "reduce-overhead"} if sizes.device == "cuda" else {"backend": "aot_eager"}
    contenders = {"eager": epoch(dense_step), "compiled": epoch(torch.compile(dense_step, dynamic=False, **options))}
    for backend in (name for name, _ in backends.available() if name in ("triton", "cuda")):
        unchecked = {"backend": backend, "check_finite": False}
        steps = partial(nk.stack_steps, data, order, batch, own_weights(), lr, **unchecked)
        contenders[f"{backend} stack_step, checked"] = epoch(partial(nk.stack_step, backend=backend))
        contenders[f"{backend} stack_step"] = epoch(partial(nk.stack_step, **unchecked))
        contenders[f"{backend} stack_steps"] = steps
        if sizes.device == "cuda":
            contenders[f"{backend} stack_steps in a graph"] = captured(steps)
    seconds = {name: own / sizes.steps for name, own in timed(contenders, sizes).items()}

    # Every pair is scored: a difference and a multiply-add for each input if dense, one multiply-add if one-hot.
    operations = batch * sizes.cloud * (3 * PAPER_WIDTHS[0] * PAPER_WIDTHS[1] + 2 * sum(PAPER_WIDTHS[2:]))
    floor = ceilings.floor(data[:batch].nbytes + 2 * sum(weight.nbytes for weight in trained), operations)
    rows = []
    for name, own in seconds.items():
        eager, compiled = seconds["eager"] / own, seconds["compiled"] / own
        verdict = "" if name in ("eager", "compiled") else "met" if eager >= 20 and compiled >= 5 else "missed"
        rows.append(
            [batch, name, f"{own * 1e6:.1f}", f"{floor * 1e6:.2f}", f"{eager:.1f}x", f"{compiled:.1f}x", verdict]
        )
    return rows


def flash_kmeans_iteration(x: Tensor, weight: Tensor) -> Callable[[], object]:
    """One assignment and one update, given the points' norms. Three TF32 products equal our precision."""
    os.environ["TRITON_F32_DEFAULT"] = "tf32x3"
    from flash_kmeans.assign_euclid_triton import euclid_assign_triton
    from flash_kmeans.centroid_update_triton import triton_centroid_update_sorted_euclid

    x, centroids, norms = x[None], weight[None].clone(), x[None].square().sum(2)
    return lambda: triton_centroid_update_sorted_euclid(x, euclid_assign_triton(x, centroids, norms), centroids)


def kmeans_row(inputs: int, sizes: Sizes, ceilings: Ceilings) -> list[object]:
    x = torch.randn(sizes.points, inputs, device=sizes.device)
    weight, pairs = x[: sizes.neurons].clone(), sizes.points * sizes.neurons
    contenders = {"ours": partial(nk.wta_step, x, weight, LR, "kmeans", backend="triton", check_finite=False)}
    theirs = "not installed"
    if sizes.device == "cuda" and find_spec("flash_kmeans"):
        from triton.runtime.errors import OutOfResources

        iteration = flash_kmeans_iteration(x, weight)
        try:
            iteration()
            contenders["flash"] = iteration
        except OutOfResources:
            theirs = "its tiles do not fit at this precision"
    seconds = timed(contenders, sizes, repeats=min(10, sizes.steps))
    moved = x.nbytes + 16 * sizes.points + 2 * weight.nbytes  # 16 bytes of outputs a point
    floor = ceilings.floor(moved, 3 * inputs * pairs) if inputs <= 8 else ceilings.floor(moved, 0, 6 * inputs * pairs)
    own, ratio, verdict = seconds["ours"], "", "met" if floor >= 0.7 * seconds["ours"] else "open"
    if "flash" in seconds:
        theirs, ratio = f"{seconds['flash'] * 1e3:.3f}", f"{seconds['flash'] / own:.1f}x"
        verdict = "met" if own <= max(seconds["flash"] / 2, floor / 0.7) else "missed"
    return [inputs, f"{own * 1e3:.3f}", theirs, ratio, f"{floor * 1e3:.3f}", f"{floor / own:.0%}", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="needs TRITON_INTERPRET=1")
    sizes = REHEARSAL if parser.parse_args().rehearse else FULL
    if sizes is FULL and not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    torch.manual_seed(0)
    ceilings = measure_ceilings(sizes)
    steps = [row for batch in sizes.batches for row in step_rows(batch, sizes, ceilings)]
    kmeans = [kmeans_row(inputs, sizes, ceilings) for inputs in (3, 128)]
    sections = [
        f"Floors come from a copy at {ceilings.bytes / 1e12:.2f} TB/s, and matrix products at "
        f"{ceilings.float32 / 1e12:.1f} TFLOP/s in float32 and {ceilings.float16 / 1e12:.0f} in float16.",
        f"The paper's step, N = {sizes.cloud}. Target: 20x eager, and 5x torch.compile with CUDA graphs.",
        table(["B", "contender", "us a step", "floor", "against eager", "against compiled", "target"], steps),
        f"`wta_step` with `kmeans`, N = {sizes.points}, K = {sizes.neurons}. Target: 2x one flash-kmeans iteration, or "
        "70% of the roofline where 2x would need more.",
        table(["D", "ms", "flash-kmeans ms", "against it", "floor ms", "of the roofline", "target"], kmeans),
    ]
    if sizes is REHEARSAL:
        print("A rehearsal on the CPU; these times mean nothing.", *sections, sep="\n\n")
    else:
        report("gpu", f"GPU kernels on {torch.cuda.get_device_name()}", "python bench/gpu.py", *sections)


if __name__ == "__main__":
    main()
