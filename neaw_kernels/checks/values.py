"""Checks of tensors' contents. They make a GPU wait, so `check_finite=False` skips them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from neaw_kernels import native
from neaw_kernels.structures import Points, Update, WTAOutput

LIMIT = 1e15  # its square, summed over any practical D, still fits float32
_SCANS = {torch.float32: "floats_within", torch.float64: "doubles_within", torch.int64: "integers_within"}


def weight_name(layer: int, weights: Sequence[Tensor]) -> str:
    return "weight" if len(weights) == 1 else f"weights[{layer}]"


def _surely_within(tensor: Tensor, low: float, high: float, points: Points | None) -> bool:
    """One pass, which names no fault. The native one is quicker than torch's, and skips padding."""
    in_memory = not torch.compiler.is_compiling() and type(tensor) is Tensor and torch._C._has_storage(tensor)
    if in_memory and tensor.is_cpu and tensor.dtype in _SCANS and tensor.is_contiguous():
        lengths = None if points is None else points.lengths
        clouds, size = (1, tensor.numel()) if lengths is None else tensor.shape[:2]
        layout = (clouds, size, tensor.numel() // (clouds * size), native.address(lengths))
        scan = getattr(native.load("_neaw_checks"), _SCANS[tensor.dtype])
        bounds = (low, high) if tensor.is_floating_point() else (int(low), int(high))
        return scan(tensor.data_ptr(), *layout, *bounds, native.threads())
    least, most = torch.aminmax(tensor)
    return low <= least.item() and most.item() <= high


def _first_outside(tensor: Tensor, low: float, high: float, points: Points | None) -> tuple[str, float] | None:
    """The place and value of the first entry outside `[low, high]`; with `points`, padding does not count."""
    if not tensor.numel() or _surely_within(tensor, low, high, points):
        return None
    if tensor.dtype is torch.float16:  # it cannot hold the limit
        tensor = tensor.float()
    bad = ~((tensor >= low) & (tensor <= high))
    if points is not None:
        bad &= points.real().view(*tensor.shape[:2], *[1] * (tensor.ndim - 2))
    if not bad.any():
        return None
    place = [int(i) for i in torch.unravel_index(bad.flatten().byte().argmax(), bad.shape)] if bad.ndim else []
    shown = place if points is None or points.batched else place[1:]
    return str(shown) if shown else "", tensor[tuple(place)].item()


def magnitudes(name: str, tensor: Tensor, points: Points | None = None) -> None:
    if found := _first_outside(tensor, -LIMIT, LIMIT, points):
        raise ValueError(f"{name}{found[0]} is {found[1]:g}; it must be finite and at most {LIMIT:g} in magnitude")


def integers(name: str, tensor: Tensor, low: int, high: int, points: Points | None = None, hint: str = "") -> None:
    if found := _first_outside(tensor, low, high, points):
        raise ValueError(f"{name}{found[0]} is {found[1]}; it must be from {low} to {high}{hint}")


def inputs(points: Points, weights: Sequence[Tensor], name: str = "x") -> None:
    if points.lengths is not None:
        integers("lengths", points.lengths, 0, points.x.shape[1])
    if points.index is None:
        magnitudes(name, points.x, points)
    else:
        hint = " (padded clouds need their lengths)" if points.lengths is None else ""
        integers(f"{name}.index", points.index, 0, weights[0].shape[-1] - 1, points, hint)
        magnitudes(f"{name}.value", points.x, points)
    for layer, weight in enumerate(weights):
        magnitudes(weight_name(layer, weights), weight)


def output(out: WTAOutput, points: Points) -> None:
    """Check that outputs which a caller hands back can belong to `points`, whose lengths are in range."""
    clouds, size = out.winner.shape
    sizes = out.counts.new_full((clouds,), size) if points.lengths is None else points.lengths
    if not torch.equal(out.counts.sum(1), sizes):
        raise ValueError("out.counts does not add up to the clouds' lengths; out must come from the same x and lengths")
    integers("out.winner", out.winner, 0, out.counts.shape[1] - 1, points)
    magnitudes("out.value", out.value, points)
    last = sizes.unsqueeze(1) - 1
    closest = torch.minimum(out.nearest.relu(), last)
    if not torch.equal(closest, out.nearest) and (stray := (closest != out.nearest) & (last >= 0)).any():
        place = stray.nonzero()[0].tolist()
        raise ValueError(f"out.nearest{place} is {out.nearest[tuple(place)].item()}, which is no point of that cloud")


def update(update: Update) -> None:
    magnitudes("lr", update.lr)
    for layer, residual in enumerate(update.residuals or ()):
        magnitudes(f"residuals[{layer}]", residual)


def stepped(new_weights: Sequence[Tensor]) -> None:
    for layer, weight in enumerate(new_weights):
        if found := _first_outside(weight, -LIMIT, LIMIT, None):
            raise ValueError(
                f"the step would take {weight_name(layer, new_weights)}{found[0]} to {found[1]:g}, past the limit of "
                f"{LIMIT:g}: learning diverges, so lower lr. No weight was changed"
            )
