"""Undo one level at a time by clustering its patches with the winner-take-all op.

Synonyms occur in the same objects, so a patch is described by how often it occurs at each position of each object.
A second pass also tells these places apart by the cluster of the patch's sibling, a much stronger signal.
That needs to know which samples share an object, but never the object's name.
"""

from typing import Any

import torch
from torch import Tensor

import neaw_kernels as nk
from neaw.rhm.hierarchy import tuple_ids
from neaw.rhm.layers import ClusterLayer
from neaw.rhm.patches import distinct
from neaw.rhm.run import Run
from neaw.rhm.settings import Settings
from neaw.rhm.shape import require_memory

RESTARTS, MAX_ITERATIONS = 10, 50


def describe(run: Run, index: Tensor, patches: int, clusters: Tensor | None = None) -> Tensor:
    """A row for each patch: where it occurs, as shares, less the mean over the patches."""
    shape, positions = run.settings.shape, index.shape[1]
    index, objects = run.ranks.share(index), run.ranks.share(run.train.objects).to(run.device)
    cells = (
        (index * positions).add_(torch.arange(positions, device=run.device)).mul_(shape.classes).add_(objects[:, None])
    )
    places = positions * shape.classes
    if clusters is not None:
        siblings = clusters.take(index).unflatten(1, (-1, shape.arity)).roll(1, 2).flatten(1)
        cells, places = cells.mul_(shape.vocab).add_(siblings), places * shape.vocab
    (counts,) = run.ranks.sum([torch.bincount(cells.view(-1), minlength=patches * places).view(patches, places)])
    shares = counts / counts.sum(1, keepdim=True)
    return shares - shares.mean(0)


def cluster(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Each point's cluster: k-means from farthest-first seeds, the best of several restarts."""
    first = torch.randperm(len(points), generator=generator)[:RESTARTS].to(points.device)
    seeds, clouds = points[first, None], points.expand(len(first), -1, -1)
    for _ in range(count - 1):
        seeds = torch.cat([seeds, points[nk.wta(clouds, seeds).winner_dist.argmax(1), None]], 1)
    fits = []
    for prototypes in seeds:
        out = nk.wta(points, prototypes)
        for _ in range(MAX_ITERATIONS):
            change, _ = nk.wta_delta(points, prototypes, out, rule="kmeans")
            # At this rate the rule moves each prototype to the mean of its points.
            prototypes += change * (len(points) / out.counts.clamp(min=1))[:, None]
            before, out = out, nk.wta(points, prototypes)
            if torch.equal(before.winner, out.winner):
                break
        fits.append(out)
    return min(fits, key=lambda out: out.winner_dist.square().sum().item()).winner


def defaults(settings: Settings) -> dict[str, Any]:
    return {}


def fit(run: Run) -> None:
    shape = run.settings.shape
    patches = shape.vocab**shape.arity
    require_memory(4 * patches * (shape.vocab + shape.classes + 4), "a code for each of v^s patches")
    symbols = run.train.codewords.to(run.device)
    for number in range(run.depth):
        ids, index = distinct(tuple_ids(symbols.unflatten(1, (-1, shape.arity)), shape.vocab), patches)
        count = shape.classes if number + 1 == shape.levels else shape.vocab
        clusters = cluster(describe(run, index, len(ids)), count, run.generator)
        if number + 1 < shape.levels:
            clusters = cluster(describe(run, index, len(ids), clusters), count, run.generator)
        codes = run.network.symbols.new_zeros(patches, count)  # a patch never seen has no cluster
        codes[ids, clusters] = 1
        run.network.add(ClusterLayer(codes.view(*[shape.vocab] * shape.arity, count)))
        symbols = clusters.take(index)
        run.stepped()
