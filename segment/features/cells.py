"""Images with a pixel for each square cell, as a feature group with a stride gives them.

Cells are counted from the corner of the whole image, so that all its chunks agree on them.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from segment.arrays import Array
from segment.image.grid import Grid
from segment.image.pixels import Pixels


@dataclass(frozen=True, eq=False)
class CellImage(Pixels):
    """A pixel for each cell: the means of the image's channels, and then the groups' channels."""

    details: Pixels = field(kw_only=True)  # The image in smaller cells, on which borders are placed
    source: Pixels = field(kw_only=True)  # The image at full size

    @classmethod
    def of(cls, source: Pixels, stride: int, cells: Pixels, details: Pixels) -> Self:
        """Return `cells` as those of `source`. A chunk owns the cells that start in its core."""
        core = source.core
        if core:
            lags = (int(first) % stride for first in source.grid.origin[-2:])
            in_plane = (
                slice(*(math.ceil((end + lag) / stride) for end in (along.start, along.stop)))
                for along, lag in zip(core[-2:], lags, strict=True)
            )
            core = *core[:-2], *in_plane
        parts = cells.values, cells.grid, cells.storage, cells.included
        return cls(*parts, core=core, details=details, source=source)


def cell_grid(grid: Grid, stride: int) -> Grid:
    """Return the grid of the cells of stride × stride pixels that cover each plane of `grid`."""
    (top, left), (height, width) = map(int, grid.origin[-2:]), grid.shape[-2:]
    shape = math.ceil((top % stride + height) / stride), math.ceil((left % stride + width) / stride)
    return replace(
        grid,
        shape=(*grid.shape[:-2], *shape),
        spacing=(*grid.spacing[:-2], *(length * stride for length in grid.spacing[-2:])),
        origin=(*grid.origin[:-2], top // stride, left // stride),
    )


def cell_means(pixels: Pixels, stride: int) -> Pixels:
    """Return the mean of each cell's included pixels. A cell that has none is excluded."""
    if stride == 1:
        return pixels
    grid, values, included = pixels.grid, pixels.values, pixels.included
    real = np.promote_types(values.dtype, np.float32)

    def summed(array: Array) -> Array:
        for axis, origin in zip((-3, -2), grid.origin[-2:], strict=True):
            starts = np.arange(-(int(origin) % stride), array.shape[axis], stride).clip(0)
            array = np.add.reduceat(array, starts, axis, real)
        return array

    weights = (np.ones(grid.shape, bool) if included is None else included)[..., None]
    sums = summed(values if included is None else np.where(weights, values, 0))
    counts = summed(weights)
    is_filled = None if included is None else counts[..., 0] > 0
    return Pixels(sums / counts.clip(1), cell_grid(grid, stride), pixels.storage, is_filled)
