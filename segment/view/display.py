"""Showing an image's values as 8-bit RGB."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.data.opening import Image
from segment.data.pixels import Pixels
from segment.data.ranges import ValueRange
from segment.view.colors import LUMA

_SAMPLED_PIXELS = 1 << 14


class DisplayRange(NamedTuple):
    """The raw values that are shown as black and as white."""

    black: float
    white: float

    @classmethod
    def of(cls, pixels: Image) -> "DisplayRange":
        if not isinstance(pixels, Pixels):
            return cls(*pixels.range.ends)
        if pixels.storage == "uint8" or (pixels.range.span != 255 and pixels.as_bytes is not None):
            return cls(0.0, pixels.range.span)
        sample = pixels.every(1 + int((pixels.count / _SAMPLED_PIXELS) ** 0.5))
        sample = sample if sample.count else pixels
        values = sample.values if sample.included is None else sample.values[sample.included]
        return cls.stretched(values, pixels.range, pixels.extremes)

    @classmethod
    def stretched(
        cls, values: Array, scale: ValueRange, extremes: tuple[float, float]
    ) -> "DisplayRange":
        """The scale's own range, unless `values` use under half of it and would look flat."""
        shown = values[..., :3].astype(np.float64)
        for ends in np.percentile(shown, [0.05, 99.95]), extremes:
            if 0 < ends[1] - ends[0] < scale.span / 2:
                return cls(float(ends[0]), float(ends[1]))
            if ends[1] > ends[0]:
                break
        return cls(scale.low, scale.low + scale.span)

    def show(self, values: Array) -> Array:
        """Raw values, with channels last, as 8-bit RGB."""
        if values.dtype == np.uint8 and self == (0, 255):
            return values if values.shape[-1] == 3 else as_rgb(values)
        levels = (values[..., :3] - self.black) * (255 / (self.white - self.black)) + 0.5
        return as_rgb(np.nan_to_num(levels, copy=False).clip(0, 255).astype(np.uint8))

    def values_of(self, colors: Array, n_channels: int) -> Floats:
        """The raw values that are shown as these 8-bit RGB colours."""
        levels = colors @ LUMA[:, None] if n_channels == 1 else colors[:, :n_channels]
        levels = np.pad(levels, ((0, 0), (0, n_channels - levels.shape[1])))
        return np.asarray(self.black + levels * ((self.white - self.black) / 255))


def as_rgb(values: Array) -> Array:
    """Grey as grey, two bands as magenta and green, and otherwise the first three bands."""
    return values.take({1: [0, 0, 0], 2: [0, 1, 0]}.get(values.shape[-1], [0, 1, 2]), axis=-1)
