"""Uniform samples of pixels, alone or in small windows: each draws a key, and the lowest stay."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.data.grid import Grid
from segment.data.pixels import Pixels

Window = tuple[int, ...]
"""Depth, height and width; empty for a pixel alone."""

_SAMPLE_PIXELS = 1_000_000
_SAMPLE_VALUES = 8_000_000
_WINDOW_PIXELS = 400_000  # Fewer, since neighbours vote on them many times over
_FLAT_WINDOW, _DEEP_WINDOW = (1, 32, 32), (12, 12, 12)


class Sample(NamedTuple):
    keys: Floats  # (n,)
    values: Array  # (n, *window, C)
    positions: Floats  # (n, *window, coordinates), as shares of the longest side
    included: Mask  # (n, *window)

    @classmethod
    def joined(cls, samples: Sequence[Self], n_channels: int) -> Self:
        """Grey among colour is r = g = b."""
        wide = (sample._replace(values=widened(sample.values, n_channels)) for sample in samples)
        return cls(*map(np.concatenate, zip(*wide, strict=True)))

    def lowest(self, count: int) -> "Sample":
        kept = _lowest(self.keys, count)
        return Sample(self.keys[kept], self.values[kept], self.positions[kept], self.included[kept])


def window_for(grid: Grid) -> Window:
    return _DEEP_WINDOW if grid.is_deep else _FLAT_WINDOW


def capacity(n_channels: int, window: Window = ()) -> int:
    """How many pixels or windows a sample holds."""
    n_pixels = min(_WINDOW_PIXELS if window else _SAMPLE_PIXELS, _SAMPLE_VALUES // n_channels)
    return max(n_pixels // math.prod(window), 16 if window else 1000)


def draw_sample(
    pixels: Pixels, coordinates: str, window: Window, cutoff: float, rng: np.random.Generator
) -> Sample:
    """The included pixels whose keys are lowest and under `cutoff`, in the middle of windows."""
    keys, indices = _draw(pixels.count, capacity(pixels.n_channels, window), cutoff, rng)
    if pixels.included is not None:
        indices = np.flatnonzero(pixels.included)[indices]
    shape, spread_over = pixels.grid.shape, (-1, *[1] * len(window))
    index = [along.reshape(spread_over) for along in np.unravel_index(indices, shape)]
    is_inside = np.ones((len(keys), *window), bool)
    for axis, steps in zip(range(-len(window), 0), np.indices(window, sparse=True), strict=True):
        if window[axis] > 1:
            moved = index[axis] + steps - window[axis] // 2
            index[axis] = moved.clip(0, shape[axis] - 1)
            is_inside &= moved == index[axis]
    if pixels.included is not None:
        is_inside &= pixels.included[*index]
    positions = _shares(pixels.grid, index, coordinates, is_inside.shape)
    return Sample(keys, pixels.values[*index], positions, is_inside)


def windows_of(pixels: Pixels, coordinates: str, rng: np.random.Generator) -> Sample:
    """Windows at random, or all of a small image as one window for each volume or plane."""
    grid, window = pixels.grid, window_for(pixels.grid)
    if grid.size > capacity(pixels.n_channels, window) * math.prod(window):
        return draw_sample(pixels, coordinates, window, 1.0, rng)
    shape = -1, grid.depth if grid.is_deep else 1, *grid.shape[-2:]
    included = np.ones(grid.shape, bool) if pixels.included is None else pixels.included
    included = included.reshape(shape)
    positions = _shares(grid, np.indices(grid.shape, sparse=True), coordinates, grid.shape)
    return Sample(
        np.zeros(len(included)),
        pixels.values.reshape(*included.shape, pixels.n_channels),
        positions.reshape(*included.shape, len(coordinates)),
        included,
    )


def widened(values: Array, n_channels: int) -> Array:
    return values if values.shape[-1] == n_channels else values.repeat(n_channels, axis=-1)


def _shares(grid: Grid, index: Sequence[Array], coordinates: str, shape: tuple[int, ...]) -> Floats:
    shares = np.empty((*shape, len(coordinates)))
    units = zip(grid.offsets(coordinates), grid.pixels_per_side(coordinates), strict=True)
    for column, (offset, side) in enumerate(units):
        shares[..., column] = (index[grid.axes.index(coordinates[column])] + offset) / side
    return shares


def _draw(
    n_pixels: int, most: int, cutoff: float, rng: np.random.Generator
) -> tuple[Floats, Array]:
    """The lowest keys under `cutoff`, and the pixels that drew them."""
    if n_pixels <= 4 * most:
        keys, ranks = rng.random(n_pixels), np.arange(n_pixels)
    else:  # Few can stay, so keys are drawn from the lowest up, each for a random pixel.
        expected = n_pixels * cutoff
        gaps, places = rng.random((min(most, int(expected + 10 * expected**0.5 + 50)), 2)).T
        keys, ranks = np.cumsum(-np.log1p(-gaps)) / n_pixels, (places * n_pixels).astype(np.int64)
    kept = np.flatnonzero(keys < cutoff)
    kept = kept[_lowest(keys[kept], most)]
    return keys[kept], ranks[kept]


def _lowest(keys: Floats, count: int) -> Array:
    """The places of the `count` lowest keys, in their own order."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys < np.partition(keys, count)[count])
