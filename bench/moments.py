"""`local_moments` against the libraries that find the same neighbours, and against matrix products in PyTorch.

python bench/moments.py modelnet40.npz
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np
import torch
from harness import race, report, table
from scipy.spatial import KDTree
from torch import Tensor

import neaw_kernels as nk
from neaw import Settings
from neaw.data import load_dataset

CLOUDS = 16
RADII = Settings.from_preset("best").radii


def scipy_pairs(clouds: np.ndarray) -> None:
    for cloud in clouds:
        KDTree(cloud).query_pairs(max(RADII), output_type="ndarray")


def faiss_pairs(clouds: np.ndarray) -> None:
    for cloud in clouds:
        index = faiss.IndexFlatL2(3)
        index.add(cloud)
        index.range_search(cloud, max(RADII) ** 2)


def float32_sums(clouds: Tensor) -> None:
    """The weighted sums, for so few points at a time that their distances stay in the cache."""
    for x in clouds:
        powers = torch.cat([torch.ones(len(x), 1), x, x * x, x * x.roll(1, 1)], 1)
        norms = x.square().sum(1)
        for centres, own in zip(x.split(128), norms.split(128), strict=True):
            squared = torch.addmm(own[:, None] + norms, centres, x.T, alpha=-2)
            for radius in RADII:
                (radius**2 - squared).relu_() @ powers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    points = load_dataset(arguments.data).train.points
    clouds = np.array(points[np.linspace(0, len(points) - 1, CLOUDS).astype(int)])
    x = torch.from_numpy(clouds)
    torch.set_num_threads(1)  # SciPy's search has no threads
    faiss.omp_set_num_threads(1)
    contenders: dict[str, Callable[[], object]] = {
        "`local_moments`": lambda: nk.local_moments(x, RADII),
        "SciPy's `KDTree.query_pairs`, the search alone": lambda: scipy_pairs(clouds),
        "faiss's `range_search`, the search alone": lambda: faiss_pairs(clouds),
        "PyTorch's float32 products, the sums alone": lambda: float32_sums(x),
    }
    times = race(contenders, rounds=5)
    ours = times["`local_moments`"]
    report(
        "moments",
        "Neighbourhood moments",
        f"python bench/moments.py {arguments.data.name}",
        f"Clouds of {x.shape[1]} points, at the radii {', '.join(map(str, RADII))}. Target: 2x the best library.",
        table(
            ["", "ms a cloud", "against ours"],
            [[name, f"{1e3 * time / CLOUDS:.2f}", f"{time / ours:.1f}x"] for name, time in times.items()],
        ),
    )


if __name__ == "__main__":
    main()
