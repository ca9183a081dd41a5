"""A WTA convolution's training step against the same rule written with `conv2d`, and its memory as the batch grows."""

import argparse
import copy
import math
import multiprocessing
import runpy
import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import conv_baselines
import torch
from harness import race, report, status_bytes, table
from torch import Tensor

import neaw


class Case(NamedTuple):
    images: int
    channels: int
    size: tuple[int, ...]
    neurons: int
    kernel: int
    source: str = "noise"


FIRST_LAYERS = [
    Case(100, 1, (28, 28), 25, 5),
    Case(64, 3, (32, 32), 100, 5),
    Case(8, 3, (96, 96), 200, 7),
    Case(16, 2, (4000,), 70, 15),
]
LATER_LAYERS = [
    Case(64, 100, (16, 16), 200, 3, "pooled map"),
    Case(50, 250, (8, 8), 500, 3, "pooled map"),
    Case(32, 70, (500,), 140, 5, "pooled map"),
    Case(32, 48, (14, 14), 160, 3),
    Case(16, 100, (16, 16), 200, 3),
]
MEMORY_CASE, MEMORY_BATCHES, BASELINE_LIMIT = Case(0, 3, (32, 32), 100, 5), (16, 256, 4096, 16384), 256
SCORE_BYTES = (2 << 20, 8 << 20, math.inf)
"""The baseline may cut the batch into parts whose scores take so much."""
RATE = 1e-4
TIMES = ("ours ms", "conv2d ms", "in parts ms", "against conv2d", "against parts")


def layer_for(case: Case, rule: str) -> neaw.WTAConv1d | neaw.WTAConv2d:
    kind = neaw.WTAConv1d if len(case.size) == 1 else neaw.WTAConv2d
    return kind(case.channels, case.neurons, case.kernel, padding="same", rule=rule, init="equal-norm")


def as_images(tensor: Tensor) -> Tensor:
    """A channels-last copy with two axes."""
    return (tensor if tensor.ndim == 4 else tensor[:, :, None]).detach().clone(memory_format=torch.channels_last)


@torch.no_grad()
def input_for(case: Case) -> Tensor:
    """Channels-last. A pooled map is a WTA convolution's, after max-pooling by 2."""
    if case.source == "noise":
        return torch.randn(case.images, *case.size, case.channels).movedim(-1, 1)
    below = layer_for(case._replace(channels=3, neurons=case.channels), "kmeans")
    pool = torch.max_pool1d if len(case.size) == 1 else torch.max_pool2d
    x = pool(below(torch.randn(case.images, 3, *(2 * length for length in case.size))), 2)
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def require_same_step(case: Case, rule: str, x: Tensor) -> None:
    """In float64, where no near-tie falls differently."""
    for change in conv_baselines.CHANGES[rule]:
        layer, few = layer_for(case, rule).double(), x[:2].double()
        weight = as_images(layer.weight)
        conv_baselines.step(change, as_images(few), weight, 1.0, images=1)
        layer.learn(few, 1.0)
        torch.testing.assert_close(as_images(layer.weight), weight)


def require_same_gradient(layer: neaw.WTAConv2d, x: Tensor) -> None:
    layer, x = copy.deepcopy(layer).double(), as_images(x).double()
    layer.zero_grad()
    layer.accumulate_grad(x)
    for change in conv_baselines.CHANGES[layer.rule]:
        weight = as_images(layer.weight)
        conv_baselines.optimiser_step(change, x, weight, torch.optim.SGD([weight]), images=1)
        torch.testing.assert_close(layer.weight.grad, weight.grad)


def compared(ours: Callable[[], object], theirs: Callable[..., None], rule: str, images: int, scores: int) -> list[str]:
    """`theirs` takes a change, and the images of a part. `scores` counts those of one image."""
    parts = {int(min(max(size / (4 * scores), 1), images)) for size in SCORE_BYTES}
    forms = [partial(theirs, change, part) for change in conv_baselines.CHANGES[rule] for part in parts]
    forms.sort(key=lambda form: min(timeit.repeat(form, number=1, repeat=3)))
    contenders: dict[str, Callable[[], object]] = {"ours": ours}
    contenders["whole"] = next(form for form in forms if form.args[1] == images)
    if forms[0] is not contenders["whole"]:
        contenders["parts"] = forms[0]
    seconds = race(contenders, rounds=3, seconds=0.06)
    fused, whole = seconds.pop("ours"), seconds["whole"]
    best = min(seconds.values())
    return [*(f"{time * 1e3:.2f}" for time in (fused, whole, best)), f"{whole / fused:.1f}x", f"{best / fused:.1f}x"]


def time_learn(case: Case, rule: str) -> list[object]:
    x, layer = input_for(case), layer_for(case, rule)
    require_same_step(case, rule, x)
    images, weight = as_images(x), as_images(layer.weight)

    def theirs(change: conv_baselines.Change, part: int) -> None:
        conv_baselines.step(change, images, weight, RATE, part)

    times = compared(partial(layer.learn, x, RATE), theirs, rule, case.images, case.neurons * math.prod(case.size))
    return [" x ".join(map(str, x.shape)), case.source, case.neurons, case.kernel, rule, *times]


def time_example(layer: neaw.WTAConv2d, source: str, images: Tensor, batch_size: int) -> list[object]:
    """Each step takes another batch, so that the CPU cannot learn its branches."""
    batches, weight = cycle(as_images(images).split(batch_size)), as_images(layer.weight)
    optimiser, their_optimiser = torch.optim.Adam(layer.parameters(), RATE), torch.optim.Adam([weight], RATE)

    def ours() -> None:
        optimiser.zero_grad()
        layer.accumulate_grad(next(batches))
        optimiser.step()

    def theirs(change: conv_baselines.Change, part: int) -> None:
        conv_baselines.optimiser_step(change, next(batches), weight, their_optimiser, part)

    return [source, batch_size, *compared(ours, theirs, layer.rule, batch_size, layer(images[0]).numel())]


def example_table(data: str | None) -> str:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "mnist_features.py"))
    layer, size = example["new_layer"](), example["BATCH_SIZE"]
    images = example["load_mnist"](data)[0][0][: 100 * size]
    example["learn_features"](layer, images)
    require_same_gradient(layer, images[:2])
    rows = [time_example(layer, "MNIST", images, batch_size) for batch_size in (size, size // 2, size * 2)]
    rows.append(time_example(layer, "noise", torch.randn_like(images), size))
    return table(["images", "batch", *TIMES], rows)


def peak_megabytes(contender: str, rule: str, images: int) -> str:
    """Beyond the input. Linux only: it reads the process's high-water mark, after a step on one image."""
    x, layer = input_for(MEMORY_CASE._replace(images=images)), layer_for(MEMORY_CASE, rule)
    weight, change = as_images(layer.weight), conv_baselines.CHANGES[rule][0]
    for batch in (x[:1], x):
        Path("/proc/self/clear_refs").write_text("5")
        before = status_bytes("VmRSS")
        if contender == "learn":
            layer.learn(batch, 0.01)
        else:
            conv_baselines.step(change, batch, weight, 0.01, len(batch))
    return f"{(status_bytes('VmHWM') - before) / 1e6:.0f}"


def memory_table() -> str:
    """Each figure comes from a process of its own, so that none reuses what another freed."""
    columns = [(contender, rule) for contender in ("learn", "conv2d") for rule in conv_baselines.CHANGES]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "neaw.layers"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        rows = [
            [images]
            + [
                pool.apply(peak_megabytes, (contender, rule, images))
                if contender == "learn" or images <= BASELINE_LIMIT
                else "not run"
                for contender, rule in columns
            ]
            for images in MEMORY_BATCHES
        ]
    return table(["images", *(f"{contender}, {rule}" for contender, rule in columns)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="MNIST as the example takes it; without it, MNIST is downloaded")
    data = parser.parse_args().data
    torch.manual_seed(0)
    report(
        "conv",
        "A convolution's training step",
        "python bench/conv.py",
        "`conv2d` is the fastest eager form in `conv_baselines.py` on the whole batch; `in parts` may also cut the "
        "batch so that its scores stay in the cache. Only ours checks its input and keeps a residual.",
        "The MNIST example's step, with Adam's on both sides. The first row is the example as it stands:",
        example_table(data),
        '`learn`, with `padding="same"`:',
        table(
            ["input", "holding", "K", "kernel", "rule", *TIMES],
            [time_learn(case, rule) for case in FIRST_LAYERS + LATER_LAYERS for rule in conv_baselines.CHANGES],
        ),
        "Peak MB beyond the input, for images of 3 x 32 x 32 and 100 neurons of 5 x 5:",
        memory_table(),
    )


if __name__ == "__main__":
    main()
