"""Uniform random samples of pixels, alone or with a window around each.

This is bottom-k sampling: every pixel draws a random key, and those with the lowest keys are kept.
The samples of several chunks or images can so be merged into one uniform sample of them all.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.options import ImageOptions

Window = tuple[int, ...]
"""Depth, height and width; empty for a pixel alone."""

_SAMPLE_PIXELS = 1_000_000
_SAMPLE_VALUES = 8_000_000
FLAT_WINDOW, _DEEP_WINDOW = (1, 32, 32), (12, 12, 12)
_FLAT_CELL_WINDOW, _DEEP_CELL_WINDOW = (1, 48, 48), (3, 32, 32)
# How many of each a sample holds: few pixels in all, since mean field passes over them many times
_WINDOWS: dict[Window, int] = {
    FLAT_WINDOW: 390,
    _DEEP_WINDOW: 230,
    _FLAT_CELL_WINDOW: 48,
    _DEEP_CELL_WINDOW: 48,
}


class Sample(NamedTuple):
    """Sampled pixels or windows, with their random keys."""

    keys: Floats  # (n,)
    values: Array  # (n, *window, C)
    positions: Floats  # (n, *window, coordinates), as fractions of the longest side
    included: Mask  # (n, *window)

    @classmethod
    def joined(cls, samples: Sequence[Self]) -> Self:
        """Return the samples concatenated. Grey ones are widened if others are in colour."""
        n_channels = max(sample.values.shape[-1] for sample in samples)
        wide = (sample._replace(values=widened(sample.values, n_channels)) for sample in samples)
        return cls(*map(np.concatenate, zip(*wide, strict=True)))

    def lowest(self, count: int) -> "Sample":
        """Return the `count` items with the lowest keys."""
        kept = _lowest(self.keys, count)
        return Sample(self.keys[kept], self.values[kept], self.positions[kept], self.included[kept])


def window_for(grid: Grid, options: ImageOptions, stride: int) -> Window:
    """Return the window that a fit with these options needs around each sampled pixel."""
    if stride > 1:
        return _DEEP_CELL_WINDOW if grid.is_deep else _FLAT_CELL_WINDOW
    if options.smooth or options.marks is not None:
        return _DEEP_WINDOW if grid.is_deep else FLAT_WINDOW
    return ()


def capacity(n_channels: int, window: Window = ()) -> int:
    """Return the greatest number of pixels or windows that a sample holds."""
    room = _SAMPLE_VALUES // n_channels // math.prod(window)
    return min(max(room, 16), _WINDOWS[window]) if window else min(max(room, 1000), _SAMPLE_PIXELS)


def draw_sample(
    pixels: Pixels, coordinates: str, window: Window, cutoff: float, rng: np.random.Generator
) -> Sample:
    """Return a sample of windows centred on the included pixels with the lowest keys.

    Only keys under `cutoff` are kept. A window may extend into the halo, but is never centred
    there.
    """
    core = pixels.without_halo()
    keys, indices = _draw(core.count, capacity(pixels.n_channels, window), cutoff, rng)
    if core.included is not None:
        indices = np.flatnonzero(core.included)[indices]
    lags = np.subtract(core.grid.origin, pixels.grid.origin).astype(np.int64)
    middles = np.array(np.unravel_index(indices, core.grid.shape)) + lags[:, None]
    shape, spread_over = pixels.grid.shape, (-1, *[1] * len(window))
    index = [along.reshape(spread_over) for along in middles]
    is_inside = np.ones((len(keys), *window), bool)
    for axis, steps in zip(range(-len(window), 0), np.indices(window, sparse=True), strict=True):
        if window[axis] > 1:
            moved = index[axis] + steps - window[axis] // 2
            index[axis] = moved.clip(0, shape[axis] - 1)
            is_inside &= moved == index[axis]
    if pixels.included is not None:
        is_inside &= pixels.included[*index]
    positions = relative_positions(pixels.grid, index, coordinates, is_inside.shape)
    return Sample(keys, _items_at(pixels.values, index), positions, is_inside)


def _items_at(values: Array, index: Sequence[Array]) -> Array:
    """Return `values[*index]` for (*shape, C) values. One flat index is quicker, if it can be."""
    if not values.flags.c_contiguous:
        return np.asarray(values[*index])
    flat = sum(along * math.prod(values.shape[axis + 1 : -1]) for axis, along in enumerate(index))
    return values.reshape(-1, values.shape[-1]).take(flat, axis=0)


def windows_of(
    pixels: Pixels, coordinates: str, window: Window, rng: np.random.Generator
) -> Sample:
    """Return random windows, or all of a small image as one window for each volume or plane."""
    grid = pixels.grid
    if grid.size > capacity(pixels.n_channels, window) * math.prod(window):
        return draw_sample(pixels, coordinates, window, 1.0, rng)
    shape = -1, grid.depth if grid.is_deep else 1, *grid.shape[-2:]
    included = np.ones(grid.shape, bool) if pixels.included is None else pixels.included
    included = included.reshape(shape)
    positions = relative_positions(
        grid, np.indices(grid.shape, sparse=True), coordinates, grid.shape
    )
    return Sample(
        np.zeros(len(included)),
        pixels.values.reshape(*included.shape, pixels.n_channels),
        positions.reshape(*included.shape, len(coordinates)),
        included,
    )


def widened(values: Array, n_channels: int) -> Array:
    """Return (..., C) values with the first channel repeated to make `n_channels`.

    Grey so becomes r = g = b, and any texture features follow unchanged.
    """
    repeats = [n_channels - values.shape[-1] + 1] + [1] * (values.shape[-1] - 1)
    return values if values.shape[-1] == n_channels else values.repeat(repeats, axis=-1)


def relative_positions(
    grid: Grid, index: Sequence[Array], coordinates: str, shape: tuple[int, ...]
) -> Floats:
    """Return the (*shape, coordinates) positions of pixels, as fractions of the longest side.

    `index` has an array for each of the grid's axes, and these broadcast to `shape`.
    """
    positions = np.empty((*shape, len(coordinates)))
    units = zip(grid.offsets(coordinates), grid.pixels_per_side(coordinates), strict=True)
    for column, (offset, side) in enumerate(units):
        positions[..., column] = (index[grid.axes.index(coordinates[column])] + offset) / side
    return positions


def _draw(
    n_pixels: int, most: int, cutoff: float, rng: np.random.Generator
) -> tuple[Floats, Array]:
    """Return up to `most` of the lowest keys under `cutoff`, and the pixels that drew them."""
    if n_pixels <= 4 * most:
        keys, ranks = rng.random(n_pixels), np.arange(n_pixels)
    else:  # Few are kept, so draw only the lowest keys, in order, each for a random pixel.
        expected = n_pixels * cutoff
        gaps, places = rng.random((min(most, int(expected + 10 * expected**0.5 + 50)), 2)).T
        keys, ranks = np.cumsum(-np.log1p(-gaps)) / n_pixels, (places * n_pixels).astype(np.int64)
    kept = np.flatnonzero(keys < cutoff)
    kept = kept[_lowest(keys[kept], most)]
    return keys[kept], ranks[kept]


def _lowest(keys: Floats, count: int) -> Array:
    """Return the indices of the `count` lowest keys, in ascending order of index."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys < np.partition(keys, count)[count])
