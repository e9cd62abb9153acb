"""What is done to an image before its pixels become features, and looks at their surroundings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from segment.features.picking import picked_features
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.options import ImageOptions, thread_count

if TYPE_CHECKING:
    from segment.features.background import Lighting
    from segment.features.texture import Texture


@dataclass(frozen=True)
class Preparation:
    """It is chosen from one image, and a model then does the same to every other."""

    lighting: Lighting | None = None
    texture: Texture | None = None

    @classmethod
    def choose(
        cls, options: ImageOptions, grid: Grid, pixels: Pixels, value_range: ValueRange
    ) -> Self:
        """For an image on `grid`, of which `pixels` are all or a part."""
        lighting = texture = None
        if options.flatten:
            from segment.features.background import Lighting

            lighting = Lighting.of(pixels.without_hot(), thread_count(options.threads), value_range)
        if options.texture:
            from segment.features.texture import Texture

            channels = picked_features(options, pixels.n_channels, grid.coordinates)[0]
            are_some = options.color_space == "rgb" and 0 < len(channels) < pixels.n_channels
            texture = Texture.for_grid(grid, channels if are_some else None)
        return cls(lighting, texture)

    def reach(self, grid: Grid) -> tuple[int, ...]:
        """How far along each axis a prepared pixel depends on others."""
        within = sum(step.reach for step in (self.lighting, self.texture) if step)
        return tuple(within * (axis in "yx") for axis in grid.axes)

    def prepared(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        if self.lighting:
            pixels = self.lighting.flattened(pixels, value_range, threads)
        return self.texture.cells(pixels, value_range, threads) if self.texture else pixels
