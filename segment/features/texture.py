"""The feature group of pattern: the contrast in a small square cell, by direction and by octave."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from segment.arrays import Array
from segment.features.pyramid import N_CONTRASTS, Octave
from segment.image.grid import Grid, View
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.threads import for_each

CELL_SIDES = 2, 4, 8, 16, 32
_CELLS_PER_SIDE = 144
_LEAST_CELLS_PER_SIDE = 48
_DETAILS_PER_CELL = 4
_LEAST_CONTRAST = 1e-3  # Of the range; fainter patterns count as none.
_LOG_SPAN = 8.0  # Puts the logarithms on about 0..1, as the colours are
_TILE_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class CellImage(Pixels):
    """An image with a pixel for each cell: its mean channels, and then its raw texture features."""

    details: Pixels = field(kw_only=True)  # The channels alone, on a grid for drawing borders
    source: Pixels = field(kw_only=True)


@dataclass(frozen=True)
class Texture:
    """Every octave counts, from single pixels up to whole cells."""

    cell: int  # Its side in pixels, one of CELL_SIDES
    channels: tuple[int, ...] | None = None  # Those whose pattern counts, unless all do

    @classmethod
    def for_grid(cls, grid: Grid, channels: tuple[int, ...] | None) -> Self:
        """A photo gets about as many cells as its thumbnail, so its patches are as large."""
        side = math.sqrt(math.prod(grid.shape[-2:]))
        if side < _LEAST_CELLS_PER_SIDE * CELL_SIDES[1]:
            return cls(CELL_SIDES[0], channels)
        cell = min(CELL_SIDES[1:], key=lambda cell: abs(math.log(side / cell / _CELLS_PER_SIDE)))
        return cls(cell, channels)

    def __len__(self) -> int:
        return N_CONTRASTS * self.cell.bit_length()

    @property
    def detail(self) -> int:
        """The side, in pixels, of one pixel of `CellImage.details`."""
        return max(self.cell // _DETAILS_PER_CELL, 1)

    @property
    def reach(self) -> int:
        """From a pixel to the far side of the next cell."""
        return 2 * self.cell

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        return [math.log(_LEAST_CONTRAST)] * len(self), [_LOG_SPAN] * len(self)

    def roughness(self, features: Array) -> Array:
        """About how far details stray from their cell's mean, for (n, len(self)) features."""
        first = N_CONTRASTS * (self.detail.bit_length() - 1)
        slopes = features[:, first : first + N_CONTRASTS // 2].mean(axis=1)
        return np.asarray(_LEAST_CONTRAST * np.exp(_LOG_SPAN * slopes))

    def cells(self, pixels: Pixels, value_range: ValueRange, threads: int) -> CellImage:
        cells = _blank(pixels, self.cell, pixels.n_channels + len(self))
        details = pixels if self.detail == 1 else _blank(pixels, self.detail, pixels.n_channels)
        is_picked = self.channels is not None and pixels.n_channels > 1
        channels = np.array(self.channels if is_picked else range(pixels.n_channels), np.int64)

        def measure(view: View) -> None:
            part = cells.grid.sliced(view)
            octave, contrasts = self._finest(pixels, part, view, value_range), []
            while True:
                contrasts.append(octave.contrasts(channels))
                if details is not pixels and octave.cell == _DETAILS_PER_CELL:
                    _write(details, view, part, octave, value_range)
                if octave.cell == 1:
                    break
                octave = octave.halved()
            _write(cells, view, part, octave, value_range)
            logarithms = np.log(np.concatenate(contrasts, axis=-1) + np.float32(_LEAST_CONTRAST))
            cells.values[view][..., pixels.n_channels :] = logarithms

        side = max(math.isqrt(_TILE_VALUES // pixels.n_channels) // self.cell, 4)
        for_each(measure, cells.grid.tiles([1] * len(cells.grid.middle) + [side] * 2), threads)
        core = pixels.core and self._owned(pixels.core, pixels.grid)
        return CellImage(
            cells.values,
            cells.grid,
            cells.storage,
            cells.included,
            core=core,
            details=details,
            source=pixels,
        )

    def _finest(self, pixels: Pixels, part: Grid, view: View, value_range: ValueRange) -> Octave:
        """The pixels of some cells in one plane, which are a `view` of the cells' grid."""
        height, width = ((length + 2) * self.cell for length in part.shape[-2:])
        octave = Octave.blank(height, width, pixels.n_channels, self.cell)
        corner = [(first - 1) * self.cell for first in part.origin[-2:]]
        top, left = (int(a - b) for a, b in zip(corner, pixels.grid.origin[-2:], strict=True))
        plane = (along.start for along in view[:-2])
        index = *plane, slice(max(top, 0), top + height), slice(max(left, 0), left + width)
        included = None if pixels.included is None else pixels.included[index]
        octave.paste(pixels.values[index], included, max(-top, 0), max(-left, 0), value_range)
        return octave

    def _owned(self, core: View, grid: Grid) -> View:
        """The cells whose first pixels lie in the core of a chunk."""
        lags = (int(first) % self.cell for first in grid.origin[-2:])
        return *core[:-2], *(
            slice(*(math.ceil((end + lag) / self.cell) for end in (along.start, along.stop)))
            for along, lag in zip(core[-2:], lags, strict=True)
        )


def _coarser(grid: Grid, side: int) -> Grid:
    """The squares that cover a grid. They count from the whole image's corner, so parts agree."""
    (top, left), (height, width) = map(int, grid.origin[-2:]), grid.shape[-2:]
    shape = math.ceil((top % side + height) / side), math.ceil((left % side + width) / side)
    return replace(
        grid,
        shape=(*grid.shape[:-2], *shape),
        spacing=(*grid.spacing[:-2], *(length * side for length in grid.spacing[-2:])),
        origin=(*grid.origin[:-2], top // side, left // side),
    )


def _blank(pixels: Pixels, side: int, n_channels: int) -> Pixels:
    grid = _coarser(pixels.grid, side)
    values = np.empty((*grid.shape, n_channels), np.promote_types(pixels.values.dtype, np.float32))
    included = None if pixels.included is None else np.empty(grid.shape, bool)
    return Pixels(values, grid, pixels.storage, included)


def _write(target: Pixels, view: View, part: Grid, octave: Octave, value_range: ValueRange) -> None:
    """Put what an octave holds of the cells of `part` into an image of the same resolution."""
    origins = zip(part.origin[-2:], target.grid.origin[-2:], strict=True)
    top, left = (int(first * octave.cell - origin) for first, origin in origins)
    (height, width), plane = target.grid.shape[-2:], (along.start for along in view[:-2])
    means = octave.core[max(-top, 0) : height - top, max(-left, 0) : width - left]
    top, left = max(top, 0), max(left, 0)
    index = *plane, slice(top, top + len(means)), slice(left, left + means.shape[1])
    real = target.values.dtype.type
    target.values[index][..., : octave.n_channels] = (
        means * real(value_range.span) + value_range.low
    )
    if target.included is not None:
        target.included[index] = ~np.isnan(means[..., 0])
