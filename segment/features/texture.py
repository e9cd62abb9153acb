"""Texture as a feature group: the energy of oriented derivatives in each cell, at every octave.

Each channel is the logarithm of a filter's mean absolute response over a cell, as in the texture
energy measures of Laws (1980), with the filters run on a pyramid.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from segment.arrays import Array
from segment.errors import require_valid
from segment.features.cells import CellImage, cell_grid
from segment.features.groups import FeatureGroup, halo_in_plane
from segment.features.pixelwise import Color
from segment.features.pyramid import N_CONTRASTS, Octave
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.options import ImageOptions
from segment.threads import for_each

CELL_SIDES = 2, 4, 8, 16, 32
_CELLS_PER_SIDE = 144
_LEAST_CELLS_PER_SIDE = 48
_LEAST_CONTRAST = 1e-3  # Of the range; fainter patterns count as none.
_LOG_SPAN = 8.0  # Puts the logarithms on about 0..1, as the colours are
_TILE_VALUES = 1 << 20
_BATCH_VALUES = 1 << 17  # Small planes share a tile, up to this many values.


@dataclass(frozen=True)
class Texture(FeatureGroup):
    """Every octave counts, from single pixels up to whole cells."""

    option = "texture"
    fit_reads_values = False
    file_version = 2

    cell: int  # Its side in pixels, one of CELL_SIDES
    channels: tuple[int, ...] | None = None  # Those whose texture counts, unless all do

    @classmethod
    def fit(cls, options: ImageOptions, pixels: Pixels, grid: Grid, color: Color) -> Self:
        """Return the group whose cells give about the same grid at any resolution of a photo."""
        are_some = not color.is_lab and 0 < len(color) < color.n_channels
        channels = color.channels if are_some else None
        side = math.sqrt(math.prod(grid.shape[-2:]))
        if side < _LEAST_CELLS_PER_SIDE * CELL_SIDES[1]:
            return cls(CELL_SIDES[0], channels)
        cell = min(CELL_SIDES[1:], key=lambda cell: abs(math.log(side / cell / _CELLS_PER_SIDE)))
        return cls(cell, channels)

    @classmethod
    def from_section(cls, section: Mapping[str, Any], n_channels: int) -> Self:
        cell, channels = section["cell"], section["channels"]
        are_known = channels is None or (channels and all(n in range(n_channels) for n in channels))
        require_valid(cell in CELL_SIDES and are_known, "bad texture")
        return cls(int(cell), channels and tuple(map(int, channels)))

    @property
    def stride(self) -> int:
        return self.cell

    @property
    def names(self) -> list[str]:
        return [f"texture {n + 1}" for n in range(N_CONTRASTS * self.cell.bit_length())]

    def halo(self, grid: Grid) -> tuple[int, ...]:
        """Return the distance from a pixel to the far side of the next cell."""
        return halo_in_plane(grid, 2 * self.cell)

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        count = len(self.names)
        return [math.log(_LEAST_CONTRAST)] * count, [_LOG_SPAN] * count

    def detail_deviation(self, features: Array) -> Array:
        """Return the (n,) geometric mean of the first derivatives at the details' octave."""
        first = N_CONTRASTS * (self.detail_side(self.cell).bit_length() - 1)
        slopes = features[:, first : first + N_CONTRASTS // 2].mean(axis=1)
        return np.asarray(_LEAST_CONTRAST * np.exp(_LOG_SPAN * slopes))

    def cells(self, pixels: Pixels, value_range: ValueRange, threads: int) -> CellImage:
        """Return the cells' means and texture, and the details, from one pyramid of each tile."""
        cells = _blank(pixels, self.cell, pixels.n_channels + len(self.names))
        side = self.detail_side(self.cell)
        details = pixels if side == 1 else _blank(pixels, side, pixels.n_channels)
        is_picked = self.channels is not None and pixels.n_channels > 1
        channels = np.array(self.channels if is_picked else range(pixels.n_channels), np.int64)

        def measure(view: View) -> None:
            part = cells.grid.sliced(view)
            octave, contrasts = self._finest(pixels, part, view, value_range), []
            while True:
                contrasts.append(octave.contrasts(channels))
                if details is not pixels and octave.cell * side == self.cell:
                    _write(details, view, part, octave, value_range)
                if octave.cell == 1:
                    break
                octave = octave.halved()
            _write(cells, view, part, octave, value_range)
            logarithms = np.log(np.concatenate(contrasts, axis=-1) + np.float32(_LEAST_CONTRAST))
            cells.values[view][..., pixels.n_channels :] = logarithms

        tile = max(math.isqrt(_TILE_VALUES // pixels.n_channels) // self.cell, 4)
        n_planes = max(_BATCH_VALUES * pixels.grid.planes[0] // pixels.values.size, 1)
        sides = [1, n_planes, tile, tile][-len(pixels.grid.axes) :]
        for_each(measure, cells.grid.tiles(sides), threads)
        return CellImage.of(pixels, self.cell, cells, details)

    def _finest(self, pixels: Pixels, part: Grid, view: View, value_range: ValueRange) -> Octave:
        """Return the first octave of a tile of cells, which is `view` of their grid and `part`."""
        height, width = ((length + 2) * self.cell for length in part.shape[-2:])
        octave = Octave.blank(part.planes[0], height, width, pixels.n_channels, self.cell)
        corner = [(first - 1) * self.cell for first in part.origin[-2:]]
        top, left = (int(a - b) for a, b in zip(corner, pixels.grid.origin[-2:], strict=True))
        index = *view[:-2], slice(max(top, 0), top + height), slice(max(left, 0), left + width)
        values = pixels.values[index]
        values = values.reshape(octave.n_planes, *values.shape[-3:])
        included = pixels.included
        included = None if included is None else included[index].reshape(values.shape[:-1])
        octave.paste(values, included, max(-top, 0), max(-left, 0), value_range)
        return octave


def _blank(pixels: Pixels, side: int, n_channels: int) -> Pixels:
    """Return an uninitialised float image, with a pixel for each cell of this side."""
    grid = cell_grid(pixels.grid, side)
    values = np.empty((*grid.shape, n_channels), np.promote_types(pixels.values.dtype, np.float32))
    included = None if pixels.included is None else np.empty(grid.shape, bool)
    return Pixels(values, grid, pixels.storage, included)


def _write(target: Pixels, view: View, part: Grid, octave: Octave, value_range: ValueRange) -> None:
    """Copy the octave of the tile `part` into `target`, an image of the same resolution."""
    origins = zip(part.origin[-2:], target.grid.origin[-2:], strict=True)
    top, left = (int(first * octave.cell - origin) for first, origin in origins)
    height, width = target.grid.shape[-2:]
    means = octave.core[:, max(-top, 0) : height - top, max(-left, 0) : width - left]
    top, left = max(top, 0), max(left, 0)
    index = *view[:-2], slice(top, top + means.shape[1]), slice(left, left + means.shape[2])
    real = target.values.dtype.type
    target.values[index][..., : octave.n_channels] = (
        means * real(value_range.span) + value_range.low
    )
    if target.included is not None:
        target.included[index] = ~np.isnan(means[..., 0])
