"""The one trainer: draw the data, let a rule fit the network, and measure it."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import torch

from neaw.rhm.dataset import RHMDataset, train_test_split
from neaw.rhm.hierarchy import Hierarchy
from neaw.rhm.network import Network
from neaw.rhm.patches import cheapest
from neaw.rhm.probe import error_rate, fit_probe
from neaw.rhm.ranks import Ranks
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings
from neaw.rhm.shape import require_memory

CRITERION = 0.1
"""The paper calls a task solved at a test error of at most this share of the chance error."""


class Result(NamedTuple):
    network: Network
    train: RHMDataset
    test: RHMDataset
    metrics: dict[str, Any]


def prepare(
    settings: Settings,
    device: str | torch.device = "cpu",
    data_parallel: bool = False,
    observer: Callable[[Run], None] | None = None,
) -> Run:
    """A run with its data, and a network that has no layers yet."""
    settings = settings.resolved()
    assert settings.train_size is not None
    hierarchy = Hierarchy(**asdict(settings.shape), seed=settings.seed)
    if settings.train_size <= settings.shape.codewords:  # otherwise P_max is the bound to name
        require_memory(_training_bytes(settings), "training with this train_size, batch and width")
    sets = train_test_split(hierarchy, settings.train_size, settings.test_size, settings.seed, bool(settings.overlap))
    network = Network(settings.vocab, settings.arity).to(device)
    return Run(settings, *sets, network, torch.Generator().manual_seed(settings.seed), Ranks(data_parallel), observer)


def train(
    settings: Settings,
    device: str | torch.device = "cpu",
    data_parallel: bool = False,
    observer: Callable[[Run], None] | None = None,
) -> Result:
    """Train and test one network. With `data_parallel`, every rank of the default process group must call this."""
    start = time.perf_counter()
    run = prepare(settings, device, data_parallel, observer)
    settings, network = run.settings, run.network
    with torch.inference_mode():  # spares every small op autograd's bookkeeping
        fitting = time.perf_counter()
        settings.module.fit(run)
        if not all(tensor.isfinite().all() for tensor in network.buffers()):
            raise ValueError("training diverged: a weight is no longer finite; lower lr")
        fitted = time.perf_counter()
        codewords, objects = run.train[: settings.probe_size]
        *_, top = network.activations(codewords)
        if network.readout is None:
            network.readout = fit_probe(top, objects, settings.shape.classes)
        train_error = error_rate(network.readout(cheapest(*top)), objects)
        test_error = error_rate(network(run.test.codewords), run.test.objects)
    network._apply(torch.clone)  # tensors from inference mode could not be changed outside it
    chance = 1 - 1 / settings.shape.classes
    metrics = {
        "version": 1,
        "test_error": test_error,
        "train_error": train_error,
        "chance_error": chance,
        "relative_error": test_error / chance,
        "solved": test_error <= CRITERION * chance,
        "train_size": len(run.train),
        "test_size": len(run.test),
        "critical_size": settings.shape.critical_size,
        "steps": run.step,
        "switch_step": run.switch_step,
        "ranks": run.ranks.size,
        "train_seconds": fitted - fitting,
        "seconds": time.perf_counter() - start,
        "settings": {name: value for name, value in asdict(settings).items() if value is not None},
    }
    return Result(network, run.train, run.test, metrics)


def _training_bytes(settings: Settings) -> int:
    """Roughly the most that a run holds at once: two layers' cached outputs, the weights, and a batch."""
    shape, (samples, depth) = settings.shape, (settings.train_size or 0, settings.depth or 0)
    width = max(settings.channels or (shape.vocab,))
    batch = shape.classes * max(settings.per_class or (0,))
    rows, distinct = [0], shape.vocab
    for layer in range(1, depth):
        distinct = min(distinct**shape.arity, samples * shape.length // shape.arity**layer)
        rows.append(distinct)
    parameters = shape.vocab**2 + (shape.length + depth * shape.arity) * width**2
    return 32 * samples * shape.length + 4 * (
        sum(sorted(rows)[-2:]) * width + 4 * parameters + 4 * batch * shape.length * width
    )
