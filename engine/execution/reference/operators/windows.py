"""Where the sliding windows of a convolution or a pooling lie."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .common import Array, Ints


@dataclass(frozen=True, slots=True)
class WindowAxis:
    """The windows along one spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def positions(self) -> Array:
        """For each window, the input coordinates that it reads. Padding lies outside [0, size)."""
        starts = np.arange(self.count) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation


@dataclass(frozen=True, slots=True)
class Windows:
    axes: tuple[WindowAxis, ...]

    @classmethod
    def over(
        cls,
        x: Array,
        *,
        kernel_shape: Ints,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        dilations: Ints = (),
        pads: Ints = (),
        strides: Ints = (),
    ) -> "Windows":
        """The windows over a tensor of shape (batch, channels, ...), from a node's attributes."""
        rank = x.ndim - 2
        ones, pads = (1,) * rank, pads or (0,) * 2 * rank
        columns = (x.shape[2:], kernel_shape, strides or ones, dilations or ones)
        axes = []
        for size, kernel, stride, dilation, before, after in zip(
            *columns, pads[:rank], pads[rank:], strict=True
        ):
            extent = (kernel - 1) * dilation + 1
            if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
                count = -(-size // stride)
                before, after = split_padding(
                    max((count - 1) * stride + extent - size, 0), auto_pad
                )
            elif auto_pad == "VALID":
                count, before, after = (size - extent) // stride + 1, 0, 0
            elif auto_pad in ("NOTSET", ""):
                room = size + before + after - extent
                count = (-(-room // stride) if ceil_mode else room // stride) + 1
                if ceil_mode and (count - 1) * stride >= size + before:
                    count -= 1  # a window may not start in the padding at the end
            else:
                raise NotImplementedError(f"auto_pad={auto_pad!r}")
            if count < 0:
                raise ValueError(f"a window of {extent} does not fit an axis of {size}")
            axes.append(WindowAxis(size, kernel, stride, dilation, before, after, count))
        return cls(tuple(axes))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(axis.count for axis in self.axes)

    def view(self, x: Array, fill: float) -> Array:
        """x, padded with `fill`, as (batch, channels, *counts, *kernel). Windows share memory."""
        widths = [(0, 0), (0, 0)]
        for axis in self.axes:
            end = max(axis.count - 1, 0) * axis.stride + axis.extent
            widths.append((axis.before, max(end - axis.before - axis.size, 0)))
        if any(map(any, widths)):
            x = np.pad(x, widths, constant_values=fill)
        every = sliding_window_view(x, [a.extent for a in self.axes], tuple(range(2, x.ndim)))
        starts = (slice(0, axis.count * axis.stride, axis.stride) for axis in self.axes)
        return every[:, :, *starts, *(slice(None, None, axis.dilation) for axis in self.axes)]

    def taps(self, x: Array, fill: float) -> Iterator[Array]:
        """For each place in the kernel, the value that every window has there."""
        view = self.view(x, fill)
        for place in np.ndindex(*(axis.kernel for axis in self.axes)):
            yield view[..., *place]


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after. Only SAME_UPPER puts an odd one after."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)
