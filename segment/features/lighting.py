"""Evening out the lighting."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segment.data.pixels import Pixels
from segment.data.ranges import ValueRange


@dataclass(frozen=True)
class Lighting:
    width: int

    @classmethod
    def of(cls, pixels: Pixels, threads: int) -> Self:
        return cls(25)

    @property
    def reach(self) -> int:
        return self.width

    def flattened(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        from scipy import ndimage

        ground = ndimage.grey_closing(pixels.values, (self.width,) * 2, axes=(-3, -2))
        shares = pixels.values / np.maximum(ground, 1e-6)
        return replace(pixels, values=(shares * value_range.span).astype(pixels.values.dtype))
