"""Where a convolution's patches lie. An image is `[C, *size]`, with any number of axes."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")

GEOMETRY_SCHEMA = "int[] stride, int[] dilation, int[] before, int[] after, str padding_mode"


class Geometry(NamedTuple):
    """Each sequence has one entry an axis. `before` and `after` are the padding."""

    stride: Sequence[int]
    dilation: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]
    padding_mode: str

    def spans(self, weight: Tensor) -> list[int]:
        """How far a patch reaches along each axis."""
        return [step * (size - 1) + 1 for step, size in zip(self.dilation, weight.shape[2:], strict=True)]

    def map_size(self, x: Tensor, weight: Tensor) -> list[int]:
        """How many patches lie along each axis."""
        axes = zip(x.shape[-len(self.stride) :], self.before, self.after, self.spans(weight), self.stride, strict=True)
        return [(size + before + after - span) // stride + 1 for size, before, after, span, stride in axes]

    def require_fit(self, x: Tensor, weight: Tensor) -> None:
        """Raise unless `x` is an image, or a batch of them, that holds a patch of `weight`."""
        axes, channels = len(self.stride), weight.shape[1]
        if x.ndim not in (axes + 1, axes + 2) or x.shape[-axes - 1] != channels:
            image = f"{channels}, {'L' if axes == 1 else 'H, W'}"
            raise ValueError(f"x has shape {list(x.shape)}; expected [B, {image}] or [{image}], channels first")
        size = x.shape[-axes:]
        if any(length < 1 for length in (*size, *self.map_size(x, weight))):
            raise ValueError(
                f"x has size {list(size)}, which holds no patch: the kernel spans {self.spans(weight)}, and the "
                f"padding adds {[before + after for before, after in zip(self.before, self.after, strict=True)]}"
            )
        if self.padding_mode in ("reflect", "circular"):
            for length, before, after in zip(size, self.before, self.after, strict=True):
                if max(before, after) > length - (self.padding_mode == "reflect"):
                    raise ValueError(
                        f"x has size {list(size)}, too small for {self.padding_mode} padding of {max(before, after)}"
                    )
