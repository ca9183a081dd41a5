"""Winner-take-all convolutions. An image is a cloud, and its patches are the points."""

import operator
from collections.abc import Sequence
from typing import ClassVar, SupportsIndex

import torch
import torch.distributed as dist
from torch import Tensor

import neaw_kernels as nk
from neaw.layers.base import Gate, WTAModule
from neaw.layers.updates import accumulate_changes, apply_changes
from neaw_kernels.conv import PADDING_MODES, Geometry, conv_delta, conv_wta

Sizes = int | Sequence[int]


class _WTAConv(WTAModule):
    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        *,
        padding_mode: str = "zeros",
        rule: str = "neaw",
        a: float = 1.0,
        b: float = 1.0,
        init: str = "linear",
        gate: Gate | None = None,
        synchronize: bool = True,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        for name, channels in (("in_channels", in_channels), ("out_channels", out_channels)):
            if not isinstance(channels, SupportsIndex):
                raise TypeError(f"{name} is {channels!r}; expected an integer")
            if channels < 1:
                raise ValueError(f"{name} is {channels}; it must be at least 1")
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"unknown padding_mode {padding_mode!r}; choose from {', '.join(PADDING_MODES)}")
        kernel_size, stride = self._sizes("kernel_size", kernel_size, 1), self._sizes("stride", stride, 1)
        if not isinstance(padding, str):
            padding = self._sizes("padding", padding, 0)
        elif padding not in ("same", "valid"):
            raise ValueError(f"unknown padding {padding!r}; give 'same', 'valid' or sizes")
        elif padding == "same" and max(stride) > 1:
            raise ValueError(f"padding='same' needs a stride of 1, not {stride}")
        dilation = self._sizes("dilation", dilation, 1)
        shape = (out_channels, in_channels, *kernel_size)
        super().__init__(shape, rule, a, b, init, gate, synchronize, generator, device, dtype)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation, self.padding_mode = stride, padding, dilation, padding_mode

    def forward(self, x: Tensor) -> Tensor:
        """The feature map `[B, K, *size]`: each patch's `value` in its winner's channel, and 0 in the others."""
        out, channel = self.compete(x), -self.axes - 1
        value = out.value.to(torch.promote_types(x.dtype, self.weight.dtype))
        if self.axes == 2 and x.ndim == 4 and (_is_channels_last(x) or _is_channels_last(self.weight)):
            return _one_hot(out.winner, value, self.out_channels, -1).movedim(-1, channel)
        return _one_hot(out.winner, value, self.out_channels, channel)

    def compete(self, x: Tensor, *, check_finite: bool = True) -> nk.WTAOutput:
        """The outputs of `wta`, with `winner`, `value` and `winner_dist` as maps `[B, *size]`.

        `nearest` numbers an image's patches row by row. Only `value` carries a gradient.
        """
        return conv_wta(x, self.weight, self._geometry(), check_finite=check_finite)

    def learn(
        self, x: Tensor, lr: float | Tensor, group: "dist.ProcessGroup | None" = None, *, check_finite: bool = True
    ) -> None:
        """Take one step of the rule: `lr` times the images' mean change. For `group` see `WTALayer.learn`."""
        synchronize = self._synchronizes(group)
        apply_changes([self], lambda: self._change(x, check_finite), lr, synchronize, group, check_finite)

    def accumulate_grad(
        self,
        x: Tensor,
        group: "dist.ProcessGroup | None" = None,
        *,
        scale: float | Tensor = 1.0,
        check_finite: bool = True,
    ) -> None:
        """Hand the step of `learn` to an optimiser; see `WTALayer.accumulate_grad`."""
        synchronize = self._synchronizes(group)
        accumulate_changes([self], lambda: self._change(x, check_finite), scale, synchronize, group, check_finite)

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "padding_mode")
        geometry = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {geometry}, {super().extra_repr()}"

    def _change(self, x: Tensor, check_finite: bool) -> list[Tensor]:
        rule = (self.rule, self.gate, self.a, self.b)
        return list(conv_delta(x, self.weight, self._geometry(), *rule, check_finite=check_finite))

    def _geometry(self) -> Geometry:
        if not isinstance(self.padding, str):
            return Geometry(self.stride, self.dilation, self.padding, self.padding, self.padding_mode)
        axes = zip(self.dilation, self.kernel_size, strict=True)
        totals = [dilation * (size - 1) if self.padding == "same" else 0 for dilation, size in axes]
        before, after = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return Geometry(self.stride, self.dilation, before, after, self.padding_mode)

    @classmethod
    def _sizes(cls, name: str, given: Sizes, least: int) -> tuple[int, ...]:
        expected = f"{name} is {given!r}; expected an integer of at least {least}, or a tuple of {cls.axes}"
        try:
            sizes = tuple(map(operator.index, given if isinstance(given, Sequence) else [given] * cls.axes))
        except TypeError:
            raise TypeError(expected) from None
        if len(sizes) != cls.axes or min(sizes) < least:
            raise ValueError(expected)
        return sizes


class WTAConv1d(_WTAConv):
    """`WTAConv2d` for signals `[B, C, L]` or `[C, L]`."""

    axes = 1


class WTAConv2d(_WTAConv):
    """`out_channels` neurons compete for each patch of images `[B, C, H, W]` or `[C, H, W]`.

    `forward` never learns; `learn` does. The arguments up to `padding_mode` are those of `nn.Conv2d`, and so is the
    weight's shape; the others are those of `WTALayer`.
    """

    axes = 2


def _one_hot(winner: Tensor, value: Tensor, channels: int, axis: int) -> Tensor:
    winner, value = winner.unsqueeze(axis), value.unsqueeze(axis)
    shape = list(value.shape)
    shape[axis] = channels
    return value.new_zeros(shape).scatter_(axis, winner, value)


def _is_channels_last(tensor: Tensor) -> bool:
    """Unlike `is_contiguous`, this tells the two formats apart where there is one channel."""
    return tensor.stride(1) == 1 and tensor.shape[2] * tensor.shape[3] > 1
