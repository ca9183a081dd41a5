"""NeAW on the network without winner-take-all, where a neuron is active whenever its ReLU fires."""

import torch
from torch import Tensor

import neaw_kernels as nk
from neaw.baselines.dense import DenseEncoder, thin
from neaw.model.clouds import Clouds, within_range
from neaw.seeds import generator_for
from neaw.settings import Settings
from neaw.training.encoder import plan_schedule


def share_gate(active: Tensor, points: Tensor | int, a: float, b: float) -> Tensor:
    """NeAW's gate for neurons that are active on `active [B, K]` of a cloud's `points`, which need not add up."""
    surplus = active * active.shape[1] - points
    return a * (surplus < 0).float() - b * (surplus > 0).float()


@torch.no_grad()
def train_without_wta(encoder: DenseEncoder, clouds: Clouds, settings: Settings, points: int | None = None) -> None:
    """Train in place, on `points` random points of each cloud. Each neuron still moves by its nearest input."""
    points = min(points or clouds.points_per_cloud, clouds.points_per_cloud)
    schedule = plan_schedule(settings, len(clouds), points)
    rates = torch.tensor(schedule.lr, dtype=torch.float64).expand(len(encoder.weights))
    residuals = [torch.zeros_like(weight) for weight in encoder.weights]
    generator = generator_for(settings.seed, "without wta")
    for _ in range(settings.epochs * schedule.passes_per_epoch):
        for batch in torch.randperm(len(clouds), generator=generator).split(settings.batch_size):
            x = thin(clouds.select(batch).read(), points, generator)
            for weight, residual, lr in zip(encoder.weights, residuals, rates, strict=True):
                y = (x @ weight.T).relu_()
                gate = share_gate(y.sign().sum(1), points, settings.a, settings.b)
                nk.wta_step(x, weight, lr, gate=gate, residual=residual, check_finite=False)
                x = y
        if not all(within_range(weight) for weight in encoder.weights):
            raise ValueError(f"the encoder diverged at lr {schedule.lr}; lower the rate")
