"""The paper's training step (B=4, N=1024) against plain PyTorch, on fresh and on trained weights."""

import argparse
import itertools
from collections.abc import Callable

import torch
from baselines import dense_step, paper_weights
from harness import race, report, table
from torch import Tensor

import neaw_kernels as nk
from neaw.data import load_dataset

BATCH, CLOUDS, LR = 4, 400, 0.01
TRAINING_STEPS, MOVEMENT = 10_000, 0.49  # lr * steps / N of the paper's ModelNet10 recipe
ALONE = ", one thread"
METHOD = """Medians of 15 turns, taken in rotation. `stack_step` is called from Python for each batch; `stack_steps`,
which the trainer uses, takes 100 batches a call. Both check their input. The baseline is `dense_step` in baselines.py.

Targets: 100x eager (aiming at 200x), 60x compiled, and two threads 1.6x one."""


def stepper(step: Callable[..., object], data: Tensor, start: list[Tensor]) -> Callable[[], object]:
    """Steps through the batches. The rate is so low that the weights stay in the state that is being measured."""
    batches, weights = itertools.cycle(data.split(BATCH)), [weight.clone() for weight in start]
    return lambda: step(next(batches), weights, LR / 100)


def on_one_thread(call: Callable[[], object]) -> Callable[[], None]:
    def alone() -> None:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        call()
        torch.set_num_threads(threads)

    return alone


def measure(data: Tensor, weights: list[Tensor], compiled: Callable[..., object]) -> dict[str, float]:
    ours, theirs = ([weight.clone() for weight in weights] for _ in range(2))
    nk.stack_step(data[:BATCH], ours, 10.0)
    dense_step(data[:BATCH], theirs, 10.0)
    for start, mine, other in zip(weights, ours, theirs, strict=True):
        assert (mine - other).norm() < 0.2 * (mine - start).norm(), (
            "the baseline takes another step"
        )  # near-ties differ
    order, own = torch.arange(len(data)), [weight.clone() for weight in weights]
    batches = data.split(BATCH)

    def step_by_step() -> None:
        for batch in batches:
            nk.stack_step(batch, own, LR / 100)

    epochs = {"stack_step": step_by_step, "stack_steps": lambda: nk.stack_steps(data, order, BATCH, own, LR / 100)}
    epochs |= {name + ALONE: on_one_thread(epoch) for name, epoch in epochs.items()}
    baselines = {"eager": stepper(dense_step, data, weights), "compiled": stepper(compiled, data, weights)}
    seconds = race(baselines | epochs, rounds=15)
    return {name: time / (len(batches) if name in epochs else 1) for name, time in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="modelnet10", help="a data set's path or name")
    torch.manual_seed(0)
    clouds = torch.tensor(load_dataset(parser.parse_args().data).train.points)
    data = clouds[torch.randperm(len(clouds))[:CLOUDS]]
    fresh = paper_weights()
    trained = [weight.clone() for weight in fresh]
    order = torch.randint(len(clouds), (BATCH * TRAINING_STEPS,))
    nk.stack_steps(clouds, order, BATCH, trained, MOVEMENT * clouds.shape[1] / TRAINING_STEPS)
    compiled, rows = torch.compile(dense_step), []
    for state, weights in (("fresh", fresh), ("trained", trained)):
        seconds = measure(data, weights, compiled)
        for name in ("eager", "compiled", "stack_step", "stack_steps"):
            others = [seconds.get(other) for other in ("eager", "compiled", name + ALONE)]
            ratios = [
                f"{other / seconds[name]:.{1 if other > 9 * seconds[name] else 2}f}x" if other else ""
                for other in others
            ]
            rows.append([state, name, f"{seconds[name] * 1e3:.3f}", *ratios])
    header = ["weights", "contender", "ms a step", "against eager", "against compiled", "against one thread"]
    command = "python bench/step.py --data modelnet10.npz"
    report("step", "The paper's training step", command, table(header, rows), METHOD)


if __name__ == "__main__":
    main()
