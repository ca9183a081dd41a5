"""Unsupervised training of the encoder."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

import neaw_kernels as nk
from neaw.adam import cosine
from neaw.data import Preprocessing
from neaw.distributed import copy_from_first_rank, shard, world_size
from neaw.model.clouds import Clouds, Points, as_clouds, within_range
from neaw.model.encoder import Encoder
from neaw.model.features import measure_activity
from neaw.model.prototypes import PrototypeEncoder
from neaw.seeds import generator_for
from neaw.settings import Settings
from neaw.training.trainer import Trainer

MIN_STEPS = 400
"""The same movement in fewer, larger steps leaves the encoder collapsed."""

PAPER_POINTS = 1024
WATCHED_CLOUDS = 16

PROTOTYPE_STEPS = 50
"""An epoch of the preset `best`, at any data size: prototypes settle long before they have seen a large data set."""


@dataclass(frozen=True)
class Schedule:
    lr: float | tuple[float, ...]
    steps: int
    passes_per_epoch: int


def plan_schedule(settings: Settings, clouds: int, points_per_cloud: int) -> Schedule:
    """An explicit `lr` is taken literally. Otherwise the rate gives `settings.movement` in at least MIN_STEPS steps."""
    if settings.preset == "best":
        return Schedule(settings.lr or 0.0, settings.epochs * PROTOTYPE_STEPS, 1)
    steps = settings.epochs * math.ceil(clouds / settings.batch_size)
    if settings.lr is not None or steps == 0:
        return Schedule(settings.lr or 0.0, steps, 1)
    passes = math.ceil(MIN_STEPS / steps)
    # NeAW moves a neuron by one point of N. The other rules take a mean over points, which does not shrink with N.
    shrinks_with_points = nk.resolve_rule(settings.rule, settings.a, settings.b)[0] == "neaw"
    points = points_per_cloud if shrinks_with_points else PAPER_POINTS
    return Schedule(settings.movement * points / (steps * passes), steps * passes, passes)


class EncoderTrainer(Trainer):
    """Trains `encoder` in place on prepared clouds `[M, N, D]`, shuffled anew in each epoch.

    With `data_parallel`, every rank of the default process group passes the same clouds and computes its share of each
    batch. `history` holds the last layer's activity variance on a fixed few of the clouds. With
    `settings.rotations`, a cloud is turned at random whenever it is shown, and then scaled as `preprocessing` says.
    """

    stage = "encoder"
    measure = "activity variance"

    def __init__(
        self,
        encoder: Encoder,
        points: Points,
        settings: Settings,
        data_parallel: bool = False,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        super().__init__(settings.epochs, settings.seed, encoder.device)
        self.encoder = encoder
        self._clouds = as_clouds(points, encoder.device)
        if len(self._clouds) == 0:
            raise ValueError("there are no clouds to train on")
        self.schedule = plan_schedule(settings, len(self._clouds), self._clouds.points_per_cloud)
        self._lr = torch.tensor(self.schedule.lr, dtype=torch.float64, device=encoder.device)
        self._batch_size = settings.batch_size
        self._data_parallel = data_parallel and world_size() > 1
        self._turning = (preprocessing or Preprocessing()) if settings.rotations else None
        self._watched = self._shuffled(generator_for(settings.seed, "watched")).select(slice(WATCHED_CLOUDS))
        if isinstance(encoder, PrototypeEncoder) and not any(weight.any() for weight in encoder.weights):
            generator = generator_for(settings.seed, "prototypes")
            encoder.draw(self._shuffled(generator).select(slice(max(settings.widths))).blocks(), generator)
        self.synchronize()

    def state(self) -> dict[str, Tensor]:
        return super().state() | self.encoder.state_dict()

    def synchronize(self) -> None:
        """Give every rank the first rank's state."""
        if self._data_parallel:
            copy_from_first_rank(list(self.state().values()))

    def _train_epoch(self, generator: torch.Generator) -> float:
        if isinstance(self.encoder, PrototypeEncoder):
            count = PROTOTYPE_STEPS * self._batch_size
            clouds = self._shuffled(generator, torch.randint(len(self._clouds), (count,), generator=generator))
            self._train_pass(clouds, self._lr * cosine(self.epoch, self.epochs))
        else:
            for _ in range(self.schedule.passes_per_epoch):
                self._train_pass(self._shuffled(generator), self._lr)
        if not all(within_range(weight) for weight in self.encoder.weights):
            raise ValueError(f"the encoder diverged in epoch {self.epoch + 1} at lr {self.schedule.lr}; lower the rate")
        return measure_activity(self.encoder, self._watched)[-1].variance

    def _train_pass(self, clouds: Clouds, lr: Tensor) -> None:
        if self._data_parallel:
            for batch in torch.arange(len(clouds)).split(self._batch_size):
                self.encoder.step(clouds.select(shard(batch)).read(), lr, synchronize=True, check_finite=False)
        else:
            for data, order in clouds.indexed_blocks(self._batch_size):
                self.encoder.steps(data, order, self._batch_size, lr, check_finite=False)

    def _shuffled(self, generator: torch.Generator, order: Tensor | None = None) -> Clouds:
        clouds = self._clouds.select(torch.randperm(len(self._clouds), generator=generator) if order is None else order)
        if self._turning is None:
            return clouds
        return clouds.turned(math.tau * torch.rand(len(clouds), generator=generator), self._turning)
