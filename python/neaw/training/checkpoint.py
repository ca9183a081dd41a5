"""The file from which a killed run resumes."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from neaw.model.tensor_file import read_tensor_file, write_tensor_file
from neaw.settings import Settings
from neaw.training.trainer import Trainer

KIND, VERSION = "checkpoint", 1
SECONDS_BETWEEN_SAVES = 2.0


class Checkpoint:
    """Saves the state of the trainers attached to it, and gives it back to those of a later, identical run.

    `identity` holds whatever decides the result. A file left by another run is refused, unless `overwrite` is set.
    """

    def __init__(self, path: Path, identity: dict[str, Any], overwrite: bool = False) -> None:
        self._path = path
        self._identity = json.loads(json.dumps(identity))
        self._tensors: dict[str, Tensor] = {}
        self._saved_at = time.monotonic()
        if path.exists():
            try:
                self._tensors = self._read()
            except ValueError as error:
                if not overwrite:
                    raise ValueError(f"{error}; choose another --out, or pass --overwrite to start afresh") from error
        self.resumed = bool(self._tensors)

    def attach(self, trainer: Trainer) -> None:
        """Restore `trainer` if the file holds its stage, and include it in every later save."""
        for name, tensor in trainer.state().items():
            key = f"{trainer.stage}.{name}"
            if key in self._tensors:
                if self._tensors[key].shape != tensor.shape:
                    raise ValueError(f"{self._path} was made on another device and does not fit; delete it to restart")
                tensor.copy_(self._tensors[key])
            self._tensors[key] = tensor

    def save(self) -> None:
        write_tensor_file(self._path, KIND, VERSION, self._tensors, self._identity)
        self._saved_at = time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def _read(self) -> dict[str, Tensor]:
        tensors, identity = read_tensor_file(self._path, KIND, VERSION)
        # A setting that is younger than the file was at its default.
        identity = json.loads(json.dumps(asdict(Settings()))) | identity
        if differences := [name for name, value in self._identity.items() if identity.get(name) != value]:
            raise ValueError(f"{self._path.parent} holds an unfinished run that differs in {', '.join(differences)}")
        return tensors
