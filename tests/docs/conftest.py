"""Generated stand-ins for the files, downloads and hardware that the manual's snippets name."""

import shutil
from unittest import mock

import numpy as np
import pytest
import torch
import trimesh

from support.toy_clouds import write_rods

CLASS_FOLDERS = ("parts", "scans")
FLAT_FOLDERS = ("new", "more_scans")


def _write_meshes(folder, names, stretch, rng):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        trimesh.creation.box(rng.uniform(0.8, 1.2, 3) * stretch).export(folder / name)


@pytest.fixture(scope="session")
def _stand_ins(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("stand-ins"), np.random.default_rng(0)
    names = [f"{number}.stl" for number in range(10)]
    for top in CLASS_FOLDERS:
        _write_meshes(folder / top / "bracket", names, (5, 1, 1), rng)
        _write_meshes(folder / top / "gear", names, (5, 5, 1), rng)
    for top in FLAT_FOLDERS:
        _write_meshes(folder / top, names[:3], (5, 1, 1), rng)
    _write_meshes(folder, ["a.ply", "b.ply"], (5, 1, 1), rng)

    # A path that exists takes precedence over a data set's name.
    for name in ("modelnet10", "modelnet40"):
        shutil.copytree(folder / CLASS_FOLDERS[0], folder / name)
        write_rods(folder / f"{name}.npz")
    digits = {f"{split}_images": rng.integers(0, 256, (30, 28, 28), np.uint8) for split in ("train", "test")}
    np.savez(folder / "mnist.npz", **digits, train_labels=np.arange(30) % 3, test_labels=np.arange(30) % 3)
    (folder / "mnist").symlink_to("mnist.npz")
    return folder


@pytest.fixture
def readers_folder(_stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_stand_ins, tmp_path / "work", symlinks=True))
    monkeypatch.setattr("pooch.retrieve", lambda url, *_, **__: pytest.fail(f"give {url} a stand-in in {__file__}"))


@pytest.fixture
def on_this_machine(monkeypatch):
    """Turns a snippet into the one to run. Without a GPU, the CPU stands in, and CUDA graphs only check their calls."""
    if torch.cuda.is_available():
        return lambda code: code
    for name in ("CUDAGraph", "graph"):
        monkeypatch.setattr(torch.cuda, name, mock.create_autospec(getattr(torch.cuda, name)))
    return lambda code: code.replace('"cuda"', '"cpu"')
