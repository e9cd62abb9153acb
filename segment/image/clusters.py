"""Centres in a feature space, and the labels that they give to pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.sweep import MOST_CENTERS, sweep
from segment.image.features import FeatureSpace
from segment.image.layouts import Tiles, consecutive_ids, narrowed
from segment.image.pixels import Pixels


@dataclass(frozen=True, eq=False)
class Clusters:
    space: FeatureSpace
    centers: Floats
    tie_order: Array = field(repr=False)  # Rows of `centers`; a tie goes to the one listed first
    colors: Array = field(repr=False)
    label_colors: Array = field(repr=False)
    has_fixed_colors: bool = field(repr=False)  # Draw `colors` in place of an image's own means

    def label(
        self,
        pixels: Pixels,
        threads: int,
        longer_side: float | None = None,
        origin: Sequence[float] = (0, 0),
    ) -> Array:
        """The label image of `pixels`, which may lie at `origin` (x, y) of a larger image."""
        # A part of an image cannot tell the scale of the whole, so there the caller has adapted.
        space = self.space if longer_side else self.space.adapted_to(pixels)
        if pixels.count == 0:
            return np.zeros(pixels.shape, np.min_scalar_type(len(self.centers)))
        if space.has_own_channels and len(space.axes) != 1 and len(self.centers) <= MOST_CENTERS:
            values, space = narrowed(pixels, space)
            units = space.units(longer_side or max(pixels.shape), origin)
            return sweep(
                values, pixels.included, space.axes, units, self.centers, self.tie_order, threads
            )
        ids = consecutive_ids(len(self.centers))[self.tie_order]
        tiles = Tiles(pixels, space, threads, longer_side, origin)
        return tiles.label(self.centers[self.tie_order], ids)
