"""Other libraries' nearest-neighbour searches. Each returns the distances from its queries to their nearest keys."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import torch

from bench.matrix.cell import Call
from bench.matrix.inputs import Input

Search = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _faiss(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    import faiss

    return np.sqrt(faiss.knn(queries, keys, 1)[0][:, 0])


def _tree(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    workers = torch.get_num_threads() if len(queries) > 2000 else 1  # it starts its threads anew for each query
    return KDTree(keys, balanced_tree=False, compact_nodes=False).query(queries, workers=workers)[0]


def _sklearn(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    import sklearn
    from sklearn.metrics import pairwise_distances_argmin_min

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return pairwise_distances_argmin_min(queries, keys)[1]


@cache
def _keops_reduction(inputs: int) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    import pykeops
    from pykeops.numpy import Genred

    pykeops.set_verbose(False)
    return Genred("SqDist(x, y)", [f"x = Vi({inputs})", f"y = Vj({inputs})"], "Min_ArgMin", axis=1)


def _keops(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return np.sqrt(_keops_reduction(keys.shape[1])(queries, keys, backend="CPU")[0][:, 0])


PEERS = {
    "faiss": ("faiss", _faiss),
    "k-d tree": ("scipy", _tree),
    "scikit-learn": ("sklearn", _sklearn),
    "KeOps": ("pykeops", _keops),
}


def missing() -> list[str]:
    return [name for name, (module, _) in PEERS.items() if not find_spec(module)]


def searches(given: Input, both: bool, centre: bool) -> dict[str, Call]:
    """The peers that suit a dense input, searching for the winners and, with `both`, for the nearest points.

    That is less than our job: their arrays come contiguous, converted and centred, and they compute nothing else.
    """
    weight = given.weights[0]
    origin = weight[0] if centre else 0
    x, keys = ((tensor.to(weight.dtype) - origin).contiguous().numpy() for tensor in (given.x, weight))
    clouds = list(x) if given.lengths is None else [cloud[:n] for cloud, n in zip(x, given.lengths, strict=True)]
    sets, points = list(keys) if keys.ndim == 3 else [keys] * len(clouds), np.concatenate(clouds)

    def run(search: Search) -> list[np.ndarray]:
        found = [search(points, keys) if keys.ndim == 2 else np.concatenate(list(map(search, clouds, sets)))]
        return [*found, np.concatenate(list(map(search, sets, clouds)))] if both else found

    single, inputs = weight.dtype is torch.float32, x.shape[2]
    # A tree is of no use in many dimensions, and KeOps compiles a formula for each D.
    suits = {"faiss": single, "k-d tree": inputs <= 8, "scikit-learn": True, "KeOps": single and inputs in (2, 3, 16)}
    chosen = {name: search for name, (module, search) in PEERS.items() if suits[name] and find_spec(module)}
    for search in chosen.values():  # imports and compiles
        search(points[:1], sets[0][:1])
    return {name: partial(run, search) for name, search in chosen.items()}
