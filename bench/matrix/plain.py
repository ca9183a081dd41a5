"""The eager reference: the WTA ops as a competent user would write them in plain PyTorch.

It uses the expanded form of the distance, never makes one-hot input dense, works in chunks that stay in the cache,
computes only what the job needs, and checks nothing unless it is wrapped in `checked`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from bench.matrix.cell import maybe_compiled

CHUNK = 2**22  # distances held at a time


class Found(NamedTuple):
    winner_square: Tensor
    winner: Tensor
    nearest_square: Tensor | None = None
    nearest: Tensor | None = None


Minima = Callable[..., Found]


def minima(x: Tensor, index: Tensor | None, columns: Tensor, norms: Tensor, own: Tensor, both: bool) -> Found:
    """Of one chunk. `columns` is the weight transposed; `norms` and `own` are the neurons' and points' squares."""
    if index is not None:
        squares = torch.addcmul(norms, embedding(index, columns), x[..., None], value=-2)
    elif columns.ndim == 3:
        squares = torch.baddbmm(norms[:, None], x, columns, alpha=-2)
    else:
        squares = torch.addmm(norms, x.flatten(0, 1), columns, alpha=-2).unflatten(0, x.shape[:2])
    least, winner = squares.min(2)  # faster than argmin
    return Found(least + own, winner, *(squares.add_(own[..., None]).min(1) if both else ()))


def prepared(function: Callable[..., Any], compiled: bool, pairs: int) -> Callable[..., Any]:
    """`function` with its `minima`. Compiling a loop would unroll it, so then only the loop's body is compiled."""
    if pairs > CHUNK:
        return partial(function, maybe_compiled(minima, compiled))
    return partial(maybe_compiled(function, compiled), minima)


def checked(call: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
    for tensor in tensors:
        least, most = torch.aminmax(tensor)
        if not -1e15 <= least.item() <= most.item() <= 1e15:
            raise ValueError("a value is out of range")
    return call()


def real_points(x: Tensor, lengths: Tensor | None) -> Tensor | None:
    return None if lengths is None else torch.arange(x.shape[1]) < lengths[:, None]


@torch.no_grad()
def search(minima: Minima, x: Tensor, index: Tensor | None, weight: Tensor, real: Tensor | None, both: bool) -> Found:
    (clouds, points), neurons = x.shape[:2], weight.shape[-2]
    own = x * x if index is not None else torch.linalg.vecdot(x, x)
    own = own if real is None else own.masked_fill_(~real, torch.inf)
    norms = torch.linalg.vector_norm(weight, dim=-1).square_()
    columns = weight.mT.contiguous() if index is not None and index.numel() > weight.shape[-1] else weight.mT
    if clouds * points * neurons <= CHUNK:
        return minima(x, index, columns, norms, own, both)
    height, width, blocks = max(1, CHUNK // (points * neurons)), max(1, CHUNK // neurons), []
    for cloud in range(0, clouds, height):
        block, parts = slice(cloud, cloud + height), []
        sets = (columns[block], norms[block]) if weight.ndim == 3 else (columns, norms)
        for first in range(0, points, width):
            at = (block, slice(first, first + width))
            parts.append(minima(x[at], None if index is None else index[at], *sets, own[at], both))
        blocks.append(_joined(parts, width) if len(parts) > 1 else parts[0])
    return Found(*(torch.cat(tensors) for tensors in zip(*blocks, strict=True) if tensors[0] is not None))


def _joined(parts: list[Found], width: int) -> Found:
    winner_squares, winners, nearest_squares, nearests = zip(*parts, strict=True)
    found = torch.cat(winner_squares, 1), torch.cat(winners, 1)
    if nearests[0] is None:
        return Found(*found)
    least, part = torch.stack(nearest_squares).min(0)
    return Found(*found, least, part * width + torch.stack(nearests).gather(0, part[None])[0])


def rows(table: Tensor, index: Tensor) -> Tensor:
    """The rows `index [B, M]` of `table [K, D]`, or of each cloud's own in `[B, K, D]`."""
    if table.ndim == 3:
        index = index + table.shape[1] * torch.arange(len(table))[:, None]
    return table.flatten(0, -2).index_select(0, index.flatten()).unflatten(0, index.shape)


def entries(weight: Tensor, neuron: Tensor, column: Tensor) -> Tensor:
    return weight.flatten().index_select(0, (neuron * weight.shape[1] + column).flatten()).view(column.shape)


def values(x: Tensor, index: Tensor | None, weight: Tensor, winner: Tensor, real: Tensor | None) -> Tensor:
    product = torch.linalg.vecdot(x, rows(weight, winner)) if index is None else x * entries(weight, winner, index)
    return product.relu() if real is None else product.relu() * real


def counts(winner: Tensor, neurons: int, real: Tensor | None) -> Tensor:
    ones = winner.new_ones(()).expand_as(winner) if real is None else real.long()
    return winner.new_zeros(len(winner), neurons).scatter_add_(1, winner, ones)


def wta(
    minima: Minima, x: Tensor, index: Tensor | None, lengths: Tensor | None, weight: Tensor, centre: bool = False
) -> tuple[Tensor, ...]:
    """The six outputs. Data far from the origin needs `centre`, or most winners come out wrong."""
    x, real = x.to(weight.dtype), real_points(x, lengths)
    moved = (x - weight[0], index, weight - weight[0]) if centre else (x, index, weight)
    winner_square, winner, nearest_square, nearest = search(minima, *moved, real, both=True)
    value, wins = values(x, index, weight, winner, real), counts(winner, weight.shape[-2], real)
    if real is not None:
        winner, winner_square = torch.where(real, winner, -1), torch.where(real, winner_square, 0)
    return winner, value, winner_square.relu_().sqrt_(), wins, nearest, nearest_square.relu_().sqrt_()


def recorded(
    x: Tensor, index: Tensor | None, lengths: Tensor | None, weight: Tensor, winner: Tensor, nearest: Tensor | None
) -> list[Tensor]:
    """For autograd: the values of the chosen pairs and, with `nearest`, both distances."""
    x, real = x.to(weight.dtype), real_points(x, lengths)
    chosen = rows(weight, winner) if index is None else entries(weight, winner, index)
    outputs = [(torch.linalg.vecdot(x, chosen) if index is None else x * chosen).relu()]
    if nearest is not None and index is None:
        outputs += [(x - chosen).norm(dim=2), (rows(x, nearest) - weight).norm(dim=2)]
    elif nearest is not None:
        norms, s = torch.linalg.vecdot(weight, weight), x.gather(1, nearest)
        own = entries(weight, torch.arange(len(weight)), index.gather(1, nearest))
        to_winner = x * (x - 2 * chosen) + norms.index_select(0, winner.flatten()).view_as(x)
        outputs += [to_winner.sqrt(), (s * (s - 2 * own) + norms).sqrt()]
    return outputs if real is None else [output * real for output in outputs[:2]] + outputs[2:]


def neaw_change(
    x: Tensor, index: Tensor | None, lengths: Tensor | None, weight: Tensor, wins: Tensor, nearest: Tensor
) -> Tensor:
    sizes = x.shape[1] if lengths is None else lengths[:, None]
    alpha = (sizes - wins * len(weight)).sign().to(weight.dtype) / sizes
    if index is None:
        return (alpha[..., None] * (rows(x, nearest) - weight)).sum(0)
    pulls = alpha * x.gather(1, nearest)
    return (weight * -alpha.sum(0)[:, None]).scatter_add_(1, index.gather(1, nearest).T, pulls.T)


def won_change(
    x: Tensor, index: Tensor | None, lengths: Tensor | None, weight: Tensor, rule: str, winner: Tensor, y: Tensor | None
) -> Tensor:
    """Of the rules that sum over the points won. K-means needs no `y`."""
    share = 1 / x.shape[1] if lengths is None else real_points(x, lengths) / lengths[:, None]
    alpha = share * (x.new_ones(winner.shape) if rule == "kmeans" else y)
    winner = winner.flatten()
    if rule == "hebb":
        change = torch.zeros_like(weight)
    else:
        decay = x.new_zeros(len(weight)).index_add_(0, winner, (alpha * y if rule == "oja" else alpha).flatten())
        change = weight * -decay[:, None]
    if index is None:
        return change.index_add_(0, winner, (alpha[..., None] * x).flatten(0, 1))
    change.view(-1).index_add_(0, winner * weight.shape[1] + index.flatten(), (alpha * x).flatten())
    return change


def changes(
    minima: Minima, x: Tensor, index: Tensor | None, lengths: Tensor | None, weights: Sequence[Tensor], rule: str
) -> list[Tensor]:
    x, real, result = x.to(weights[0].dtype), real_points(x, lengths), []
    for layer, weight in enumerate(weights, start=1):
        _, winner, _, nearest = search(minima, x, index, weight, real, both=rule == "neaw")
        needed = layer < len(weights) or rule not in ("neaw", "kmeans")
        value = values(x, index, weight, winner, real) if needed else None
        if rule == "neaw":
            result.append(neaw_change(x, index, lengths, weight, counts(winner, len(weight), real), nearest))
        else:
            result.append(won_change(x, index, lengths, weight, rule, winner, value))
        x, index = value, winner
    return result


def apply(weights: Sequence[Tensor], changes: Sequence[Tensor], rate: float) -> Sequence[Tensor]:
    for weight, change in zip(weights, changes, strict=True):
        weight.add_(change, alpha=rate)
    return weights


def step(
    minima: Minima,
    x: Tensor,
    index: Tensor | None,
    lengths: Tensor | None,
    weights: Sequence[Tensor],
    rule: str,
    lr: float,
) -> Sequence[Tensor]:
    return apply(weights, changes(minima, x, index, lengths, weights, rule), lr / len(x))


def encode(
    minima: Minima, x: Tensor, index: Tensor | None, lengths: Tensor | None, weights: Sequence[Tensor]
) -> Tensor:
    x, real = x.to(weights[0].dtype), real_points(x, lengths)
    for weight in weights:
        winner = search(minima, x, index, weight, real, both=False).winner
        x, index = values(x, index, weight, winner, real), winner
    return _pool(x, index, len(weights[-1]))


def pooled(
    x: Tensor, index: Tensor | None, lengths: Tensor | None, weights: Sequence[Tensor], winners: Sequence[Tensor]
) -> list[Tensor]:
    """For autograd: the features, given each layer's winners."""
    x, real = x.to(weights[0].dtype), real_points(x, lengths)
    for weight, winner in zip(weights, winners, strict=True):
        x, index = values(x, index, weight, winner, real), winner
    return [_pool(x, index, len(weights[-1]))]


def _pool(value: Tensor, winner: Tensor, neurons: int) -> Tensor:
    return value.new_zeros(len(value), neurons).scatter_reduce(1, winner, value, "amax")
