"""A training step of the local rules, against eager autograd and torch.compile of it.

A step draws a batch and updates each of the three layers of an L = 3 network once, from cached inputs.
"""

import argparse
import sys
from collections.abc import Callable

import torch
from harness import race, report, table
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, relu

from neaw.rhm import Settings
from neaw.rhm.patches import TablePatches
from neaw.rhm.rules.clapp import Clapp
from neaw.rhm.rules.lpl import Lpl
from neaw.rhm.rules.simclr import SimClr
from neaw.rhm.self_supervised import Learner
from neaw.rhm.trainer import prepare

OBJECTIVES = {"clapp": Clapp, "simclr": SimClr, "lpl": Lpl}
TARGETS = {"clapp": 2.5, "simclr": 4, "lpl": 4}


class PlainLayer(nn.Module):
    """A layer and its loss for autograd, with one forward pass for all pairs, whose weights are made once."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        (layer,), (objective,) = learner.stack.layers, learner.objectives
        self.settings, self.number, self.classes = objective.settings, objective.layer, objective.settings.classes
        self.weight = nn.Parameter(layer.weight.flatten(0, 1).T.contiguous())
        self.bias = None if layer.bias is None else nn.Parameter(layer.bias.clone())
        self.head = nn.Parameter(objective.parameters[0].clone()) if objective.parameters else None
        same = (learner.objects[:, None] == learner.objects).float()
        itself = torch.eye(len(same))
        self.pull, self.push = (same - itself) / (same - itself).sum(), (1 - same) / (1 - same).sum()
        self.exclude, self.between = itself * -1e9, 1 - torch.eye(len(self.weight))

    def forward(self, x: Tensor) -> Tensor:
        z = relu(linear(x, self.weight, self.bias)).transpose(0, 1)
        positions, samples, channels = z.shape
        if self.settings.rule == "clapp":
            scores = z @ self.head @ z.mT
            return (self.pull * relu(1 - scores) + self.push * relu(1 + scores)).sum() / positions
        if self.settings.rule == "simclr":
            unit = normalize(z @ self.head, dim=2)
            return (
                -(self.pull * (unit / self.settings.temperature @ unit.mT + self.exclude).log_softmax(2)).sum()
                / positions
            )
        centered = z - z.mean(1, keepdim=True)
        covariance = centered.mT @ centered / (samples - 1)
        by_class = z.unflatten(1, (self.classes, -1))
        size = by_class.shape[2]
        within = (by_class - by_class.mean(2, keepdim=True)).square().mean() * (2 * size / (size - 1))
        between = (covariance * self.between).square().sum() / (positions * channels * (channels - 1))
        spread = (covariance.diagonal(dim1=1, dim2=2) + 1e-4).log().mean()
        return within - spread + self.settings.at("decorrelation", self.number) * between


def plain_step(learners: list[Learner], compiled: bool, fused: bool) -> Callable[[], None]:
    parts = []
    for learner in learners:
        layer, inputs = PlainLayer(learner), learner.stack.inputs
        cached = TablePatches(inputs.table, inputs.slots).dense()[inputs.index]
        groups = [{"params": [p for p in (layer.weight, layer.bias) if p is not None], "lr": learner.layer_adam.lr}]
        groups += [] if layer.head is None else [{"params": [layer.head], "lr": learner.loss_adam.lr}]
        loss = torch.compile(layer, dynamic=False) if compiled else layer
        parts.append((loss, torch.optim.Adam(groups, fused=fused), cached, learner.batches))

    def step() -> None:
        for loss, adam, cached, batches in parts:
            adam.zero_grad()
            loss(cached.index_select(0, next(batches))).backward()
            adam.step()

    return step


def our_step(learners: list[Learner]) -> Callable[[], None]:
    def step() -> None:
        with torch.inference_mode():
            for learner in learners:
                learner.step()

    return step


def make_learners(rule: str, vocab: int, per_class: int | None) -> list[Learner]:
    run = prepare(Settings(rule, 3, vocab, per_class=per_class))
    kind = OBJECTIVES[rule]
    layers = run.add_relu_layers(bias=True)
    return [Learner(run, kind, [layers[number]], number, inputs) for number, inputs in run.layer_by_layer()]


def check_same_gradients(learners: list[Learner]) -> None:
    for learner in learners:
        learner.step()  # CLAPP's first gradient is zero
        plain, inputs, samples = PlainLayer(learner), learner.stack.inputs, next(learner.batches)
        plain(inputs.select(inputs.index[samples].view(-1)).dense().unflatten(0, (len(samples), -1))).backward()
        ours = learner.gradients(samples)[0][0].flatten(0, 1).T
        assert (ours - plain.weight.grad).norm() < 1e-2 * ours.norm(), "the baseline computes something else"


def measure(rule: str, vocab: int, per_class: int | None, compiled: bool) -> list[str]:
    learners = make_learners(rule, vocab, per_class)
    check_same_gradients(learners)
    contenders = {"eager": plain_step(learners, False, False), "fused": plain_step(learners, False, True)}
    if compiled:
        torch.compiler.reset()
        contenders["compiled"] = plain_step(learners, True, True)
    times = race({"ours": our_step(learners)} | contenders, rounds=3)
    ours = times.pop("ours")
    others = [f"{times[name] * 1e3:.1f} ({times[name] / ours:.1f}x)" for name in times]
    batches = "/".join(str(len(learner.objects)) for learner in learners)
    return [rule, str(vocab), batches, f"{ours * 1e3:.2f}", *others, f"{TARGETS[rule]}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--default-batches", action="store_true", help="each rule's own batches, in place of 32 v")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too; compiling takes minutes")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    per_class = None if options.default_batches else 32
    rows = [measure(rule, vocab, per_class, options.compile) for vocab in (6, 8) for rule in OBJECTIVES]
    baselines = ["eager", "eager, fused Adam", "torch.compile, fused Adam"][: 2 + options.compile]
    report(
        f"rhm_step_{'default' if options.default_batches else '32v'}_{options.threads}",
        "A training step on the Random Hierarchy Model",
        " ".join(["python bench/rhm_step.py", *sys.argv[1:]]),
        "Milliseconds for one update of each of three layers; in brackets, our speed-up.",
        table(["rule", "v", "batch by layer", "neaw.rhm", *baselines, "target"], rows),
    )


if __name__ == "__main__":
    main()
