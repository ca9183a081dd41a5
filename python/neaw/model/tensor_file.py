"""Safetensors files that carry a kind, a version, a JSON description and a checksum. Nothing is pickled."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from neaw.storage import atomic_write

# One key, because safetensors writes several in a random order and equal models should be equal files.
METADATA_KEY = "neaw"


def write_tensor_file(
    path: str | os.PathLike[str], kind: str, version: int, tensors: Mapping[str, Tensor], description: Any
) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {"kind": kind, "version": version, "checksum": _checksum(stored, description), "description": description}
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(stored, {METADATA_KEY: json.dumps(header)}))


def read_tensor_file(path: str | os.PathLike[str], kind: str, version: int) -> tuple[dict[str, Tensor], Any]:
    """The tensors and the description. Raises ValueError for a foreign, damaged or newer file."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no {kind} file at {path}")
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {}).get(METADATA_KEY, "{}"))
            if not isinstance(header, dict) or header.get("kind") != kind:
                raise ValueError(f"{path} is a safetensors file, but not a neaw {kind}")
            if header["version"] > version:
                raise ValueError(
                    f"{path} is a version {header['version']} {kind}, newer than this neaw-kernels reads "
                    f"(version {version}); upgrade the package"
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
        intact = header["version"] == version and header["checksum"] == _checksum(tensors, header["description"])
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not a neaw {kind} ({error})") from error
    if not intact:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return tensors, header["description"]


def _checksum(tensors: Mapping[str, Tensor], description: Any) -> int:
    checksum = zlib.crc32(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        array = tensor.numpy()
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes(), checksum)
    return checksum
