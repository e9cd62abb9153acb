"""What is done to an image before its pixels become features, and looks at their surroundings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from segment.data.grid import Grid
from segment.data.pixels import Pixels
from segment.data.ranges import ValueRange
from segment.options import ImageOptions

if TYPE_CHECKING:
    from segment.features.lighting import Lighting


@dataclass(frozen=True)
class Preparation:
    """It is chosen from one image, and a model then does the same to every other."""

    lighting: Lighting | None = None

    @classmethod
    def choose(cls, pixels: Pixels, options: ImageOptions, threads: int) -> Self:
        from segment.features.lighting import Lighting

        return cls(Lighting.of(pixels, threads) if options.flatten else None)

    def reach(self, grid: Grid) -> tuple[int, ...]:
        """How far along each axis a prepared pixel depends on others."""
        within = self.lighting.reach if self.lighting else 0
        return tuple(within * (axis in "yx") for axis in grid.axes)

    def prepared(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        return self.lighting.flattened(pixels, value_range, threads) if self.lighting else pixels
