"""Run on two ranks by test_data_parallel.py. Each rank saves what it computed, for the test to judge."""

import copy
import sys
from unittest import mock

import torch
import torch.distributed as dist

import neaw_kernels as nk
from neaw import PointEncoder, Settings, WTALayer
from neaw.distributed import fail_together, process_group, rank, require_equal_on_ranks
from neaw.training import EncoderTrainer, build_encoder

CLOUDS = torch.randn(9, 16, 3, generator=torch.Generator().manual_seed(0))
LENGTHS = torch.tensor([16, 0, 5, 16, 9])


def weights_of(module):
    return [weight.detach().clone() for weight in module.parameters()]


def step_together_and_alone(build, cut):
    """Rank 0 holds the first `cut` of five clouds, and rank 1 the rest."""
    mine = slice(cut) if rank() == 0 else slice(cut, 5)
    results = []
    for synchronize, share in ((True, mine), (False, slice(5))):
        torch.manual_seed(0)
        module = build(synchronize=synchronize)
        module.learn(CLOUDS[share], 0.5, LENGTHS[share])
        results.append(weights_of(module))
    return results


def train_together_and_alone(batch_size):
    settings = Settings(widths=(6, 8), epochs=1, lr=0.1, batch_size=batch_size)
    # The second rank starts from other weights, which the trainer must replace.
    together, alone = build_encoder(Settings(widths=(6, 8), seed=rank()), 3), build_encoder(settings, 3)
    EncoderTrainer(together, CLOUDS, settings, data_parallel=True).run()
    EncoderTrainer(alone, CLOUDS, settings).run()
    return weights_of(together), weights_of(alone)


def best_together_and_alone(batch_size):
    settings = Settings.from_preset("best", widths=(3, 5), epochs=1, batch_size=batch_size, rotations=1)
    together, alone = (build_encoder(settings, 3).double() for _ in range(2))  # so that no near tie falls otherwise
    with mock.patch("neaw.training.encoder.PROTOTYPE_STEPS", 4):
        EncoderTrainer(together, CLOUDS, settings, data_parallel=True).run()
        EncoderTrainer(alone, CLOUDS, settings).run()
    return weights_of(together), weights_of(alone)


class UsersModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.wta, self.head = WTALayer(3, 8), torch.nn.Linear(8, 1)

    def forward(self, x):
        out = self.wta(x)
        self.wta.learn(x, 0.5)
        return self.head(out.nearest_dist)


def inside_ddp():
    torch.manual_seed(rank())
    model = torch.nn.parallel.DistributedDataParallel(UsersModel())
    history = [weights_of(model)]
    for _ in range(3):
        model(torch.randn(2 + rank(), 16, 3)).sum().backward()
        history.append(weights_of(model))
    return history


def own_group():
    groups = [dist.new_group([member]) for member in range(2)]
    layer = WTALayer(3, 8)
    expected = copy.deepcopy(layer.weight.detach())
    layer.learn(CLOUDS[rank()], 0.5, group=groups[rank()])
    nk.wta_step(CLOUDS[rank()], expected, 0.5)
    return layer.weight.detach(), expected


def error_of(call):
    try:
        call()
    except ValueError as error:
        return str(error)


def fail_on_the_second_rank():
    with fail_together():
        if rank() == 1:
            raise ValueError("no such data")


def errors():
    layer = WTALayer(3, 8)
    before = weights_of(layer)
    return {
        "nan": error_of(lambda: layer.learn(CLOUDS * (torch.nan if rank() == 1 else 1), 0.5)),
        "weights": (weights_of(layer), before),
        "set-up": error_of(fail_on_the_second_rank),
        "unequal": error_of(lambda: require_equal_on_ranks(rank(), "data")),
    }


if __name__ == "__main__":
    builders = [
        lambda **options: WTALayer(3, 8, **options),
        lambda **options: WTALayer(3, 8, "oja", **options),
        lambda **options: PointEncoder(3, (6, 8), **options),
        lambda **options: PointEncoder(3, (6, 8), gate=lambda counts: 1.0 - counts / 2, **options),
    ]
    with process_group():
        results = {
            "step": [step_together_and_alone(build, cut) for build in builders for cut in (0, 2, 5)],
            "trainer": [train_together_and_alone(batch_size) for batch_size in (1, 4, 9)],
            "best": [best_together_and_alone(batch_size) for batch_size in (1, 3)],
            "errors": errors(),
            "ddp": inside_ddp(),
            "own group": own_group(),
        }
        torch.save(results, f"{sys.argv[1]}/{rank()}.pt")
