"""What loading returns."""

from dataclasses import dataclass, field

import numpy as np

from neaw.data.preprocessing import Preprocessing

UNLABELLED = -1


@dataclass(frozen=True)
class Split:
    """`points` float32 [M, N, D], preprocessed and perhaps a read-only memory map; `labels` int64 [M], -1 for none."""

    points: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class CloudDataset:
    """`preprocessing` is resolved: it treats new input as these clouds were treated. `notes` are for the user."""

    train: Split
    test: Split
    class_names: list[str]
    preprocessing: Preprocessing
    notes: list[str] = field(default_factory=list)
