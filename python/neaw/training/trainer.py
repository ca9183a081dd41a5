"""What the encoder's and the classifier's trainers share: epochs that can be watched, stopped and resumed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from neaw.seeds import generator_for


class Trainer(ABC):
    stage: str
    measure: str
    """The name of the figure that `history` holds for each epoch."""

    def __init__(self, epochs: int, seed: int, device: torch.device) -> None:
        self.epochs = epochs
        self._seed = seed
        self._epoch = torch.zeros((), dtype=torch.int64, device=device)
        self._history = torch.zeros(epochs, dtype=torch.float64, device=device)

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return int(self._epoch)

    @property
    def history(self) -> list[float]:
        return self._history[: self.epoch].tolist()

    def run(self, after_epoch: Callable[[Self], None] | None = None) -> Self:
        """Train the remaining epochs. The module is up to date whenever `after_epoch` is called, and at the end."""
        for epoch in range(self.epoch, self.epochs):
            # Each epoch has its own generator, so resuming needs no random state.
            self._history[epoch] = self._train_epoch(generator_for(self._seed, self.stage, epoch))
            self._epoch += 1
            if after_epoch is not None:
                after_epoch(self)
        return self

    def state(self) -> dict[str, Tensor]:
        """The live tensors that hold all progress. Copying a saved state into them resumes the training."""
        return {"epoch": self._epoch, "history": self._history}

    @abstractmethod
    def _train_epoch(self, generator: torch.Generator) -> float:
        """Returns the epoch's figure for `history`."""
