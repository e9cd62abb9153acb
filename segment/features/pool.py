"""Pixels pooled from many images, or from many chunks of one, in bounded memory.

Counts of 8-bit colours add up, so that pool is exact. Any other is a uniform sample: each pixel
draws a random key, and those with the lowest keys stay.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.starts.strategies import NEED_ORDER
from segment.data.loading import NOTHING_LEFT
from segment.data.pixels import Pixels
from segment.data.ranges import ValueRange
from segment.errors import InputError, OptionError
from segment.features.histogram import N_CODES, Histogram, colors_of, count_colors
from segment.features.layouts import WeightedPixels
from segment.features.picking import picked_features
from segment.features.space import FeatureSpace
from segment.notices import counted, notify
from segment.options import ImageOptions

_SAMPLE_PIXELS = 1_000_000
_SAMPLE_VALUES = 8_000_000


class Sample(NamedTuple):
    keys: Floats
    values: Array  # (n, C)
    positions: Floats  # (n, coordinates), as shares of the longest side


class Request(NamedTuple):
    """What a pool asks of every image."""

    options: ImageOptions
    seed: int


class Contribution(NamedTuple):
    """What one image adds to a pool. It is small enough to send between machines."""

    storage: str
    n_channels: int
    n_pixels: int
    extremes: tuple[float, float]
    content: Histogram | Sample


def contribution_of(pixels: Pixels, request: Request, number: int, cutoff: float) -> Contribution:
    """`cutoff` is the pool's, at any earlier time: it saves work and never changes the result."""
    grid, n_channels = pixels.grid, pixels.n_channels
    coordinates = picked_features(request.options, n_channels)[1]
    content: Histogram | Sample
    if pixels.storage == "uint8" and not coordinates and n_channels <= 3:
        content = count_colors(pixels.values, pixels.included, 1)
    else:
        keys = np.random.default_rng((request.seed, number)).random(grid.size)
        if pixels.included is not None:
            keys[~pixels.included.ravel()] = np.inf
        indices = np.flatnonzero(keys < cutoff)
        indices = indices[_lowest(keys[indices], _capacity(n_channels))]
        positions = grid.locate(indices, coordinates) + np.array(grid.offsets(coordinates))
        shares = positions / grid.pixels_per_side(coordinates)
        content = Sample(keys[indices], pixels.rows[indices], shares)
    return Contribution(pixels.storage, n_channels, pixels.count, pixels.extremes, content)


class Pool:
    def __init__(self, options: ImageOptions) -> None:
        if isinstance(options.init, str) and options.init in NEED_ORDER:
            problem = f"{options.init} needs the pixel order of one image in memory; use k-means++"
            raise OptionError("init", problem)
        self.request = Request(replace(options, mask=None), seed_of(options.rng))
        self.cutoff = 1.0
        self.n_pixels = 0
        self._kind: tuple[str, int] | None = None
        self._lowest, self._highest = np.inf, -np.inf
        self._counts = np.zeros(N_CODES)  # Only the pages that colours touch take memory.
        self._samples: list[Sample] = []

    def add(self, part: Contribution) -> None:
        kind = part.storage, part.n_channels
        self._kind = self._kind or kind
        if kind != self._kind:
            this, first = (f"{counted(n, 'channel')} of {name}" for name, n in (kind, self._kind))
            raise InputError(f"the image has {this}, but the first had {first}; convert it")
        self.n_pixels += part.n_pixels
        self._lowest = min(self._lowest, part.extremes[0])
        self._highest = max(self._highest, part.extremes[1])
        if isinstance(part.content, Histogram):
            self._counts[part.content.codes] += part.content.counts
            return
        self._samples.append(part.content)
        held = sum(len(sample.keys) for sample in self._samples)
        if held > 1.5 * _capacity(part.n_channels) or len(self._samples) > 256:
            self._thin()

    def lay_out(self, threads: int) -> tuple[WeightedPixels, FeatureSpace]:
        if not (self._kind and self.n_pixels):
            raise InputError(NOTHING_LEFT if self._kind else "there are no images to fit")
        storage, n_channels = self._kind
        value_range = ValueRange.of(storage, self._lowest, self._highest)
        space = FeatureSpace.choose(self.request.options, n_channels, value_range)
        if not self._samples:
            codes = np.flatnonzero(self._counts)
            colors = colors_of(codes, np.dtype(np.uint8), n_channels)
            return WeightedPixels(colors, self._counts[codes], space, threads), space
        keys, values, positions = self._thin()
        if len(keys) < self.n_pixels:
            notify(f"fitted on a random sample of {len(keys):,} of the {self.n_pixels:,} pixels")
        weights = np.full(len(keys), self.n_pixels / len(keys))
        return WeightedPixels(values, weights, space, threads, positions), space

    def _thin(self) -> Sample:
        keys, values, positions = map(np.concatenate, zip(*self._samples, strict=True))
        kept = _lowest(keys, _capacity(values.shape[1]))
        if len(kept) < len(keys):
            self.cutoff = float(keys[kept].max())
        self._samples = [Sample(keys[kept], values[kept], positions[kept])]
        return self._samples[0]


def _capacity(n_channels: int) -> int:
    return min(_SAMPLE_PIXELS, max(1000, _SAMPLE_VALUES // n_channels))


def _lowest(keys: Floats, count: int) -> Array:
    """The places of the `count` lowest keys, in their own order."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys < np.partition(keys, count)[count])
