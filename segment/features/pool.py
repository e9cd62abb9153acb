"""Pixels pooled from many images, or from many chunks of one, in bounded memory.

Counts of colours add up, so that pool is exact. Any other is a uniform sample: each pixel draws a
random key, and those with the lowest keys stay.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.starts.strategies import NEED_ORDER
from segment.data.loading import NOTHING_LEFT
from segment.data.pixels import Pixels
from segment.data.ranges import Survey
from segment.errors import InputError, OptionError
from segment.features.histogram import N_CODES, Histogram, colors_of, count_colors, is_countable
from segment.features.layouts import WeightedPixels
from segment.features.picking import picked_features
from segment.features.space import FeatureSpace
from segment.notices import counted, notify
from segment.options import ImageOptions, thread_count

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

    survey: Survey
    bands: tuple[int, ...] | None
    coordinates: str
    dtype: np.dtype[Any]
    n_pixels: int
    content: Histogram | Sample


def capacity(n_channels: int) -> int:
    """How many pixels a sample holds."""
    return min(_SAMPLE_PIXELS, max(1000, _SAMPLE_VALUES // n_channels))


def contribution_of(pixels: Pixels, request: Request, number: int, cutoff: float) -> Contribution:
    """`cutoff` is the pool's, at any earlier time: it saves work and never changes the result."""
    grid, n_channels, dtype = pixels.grid, pixels.n_channels, pixels.values.dtype
    coordinates = picked_features(request.options, n_channels, grid.coordinates)[1]
    content: Histogram | Sample
    if not coordinates and is_countable(dtype, n_channels):
        content = count_colors(pixels.values, pixels.included, 1)
    else:
        rng = np.random.default_rng((request.seed, number))
        keys, indices = _draw(pixels.count, capacity(n_channels), cutoff, rng)
        if pixels.included is not None:
            indices = np.flatnonzero(pixels.included)[indices]
        positions = grid.locate(indices, coordinates) + np.array(grid.offsets(coordinates))
        shares = positions / grid.pixels_per_side(coordinates)
        content = Sample(keys, pixels.rows[indices], shares)
    return Contribution(pixels.survey, pixels.bands, grid.coordinates, dtype, pixels.count, content)


class Pool:
    def __init__(self, options: ImageOptions) -> None:
        if isinstance(options.init, str) and options.init in NEED_ORDER:
            problem = f"{options.init} needs the pixel order of one image in memory; use k-means++"
            raise OptionError("init", problem)
        self.request = Request(replace(options, mask=None), seed_of(options.rng))
        self.cutoff = 1.0
        self.n_pixels = self._n_sampled_from = 0
        self._first: Contribution | None = None  # With the survey of all
        self._counts: dict[tuple[np.dtype[Any], int], Floats] = {}  # By type and channels
        self._samples: list[Sample] = []

    def add(self, part: Contribution) -> None:
        if self._first:
            _check_alike(part, self._first)
            self._first = self._first._replace(survey=self._first.survey.joined(part.survey))
        else:
            self._first = part
        self.n_pixels += part.n_pixels
        if isinstance(part.content, Histogram):
            kind = part.dtype, part.survey.n_channels
            if kind not in self._counts:  # Only the pages that colours touch take memory.
                self._counts[kind] = np.zeros(N_CODES)
            self._counts[kind][part.content.codes] += part.content.counts
            return
        self._n_sampled_from += part.n_pixels
        self._samples.append(part.content)
        held = sum(len(sample.keys) for sample in self._samples)
        if held > 1.5 * capacity(part.survey.n_channels) or len(self._samples) > 256:
            self._thin(self._first.survey.n_channels)

    def lay_out(self) -> tuple[WeightedPixels, FeatureSpace]:
        if not (self._first and self.n_pixels):
            raise InputError(NOTHING_LEFT if self._first else "there are no images to fit")
        survey, options = self._first.survey, self.request.options
        space = FeatureSpace.choose(
            options, survey.n_channels, survey.range, self._first.bands, self._first.coordinates
        )

        lists = []
        for (dtype, n_channels), counts in sorted(self._counts.items(), key=str):
            codes = np.flatnonzero(counts)
            colors = _widened(colors_of(codes, dtype, n_channels), survey.n_channels)
            lists.append((colors, counts[codes], np.empty((len(codes), 0))))
        if self._n_sampled_from:
            _, values, positions = self._thin(survey.n_channels)
            n_kept, n_pixels = len(values), self._n_sampled_from
            if n_kept < n_pixels:
                notify(f"fitted on a random sample of {n_kept:,} of the {n_pixels:,} pixels")
            lists.append((values, np.full(n_kept, n_pixels / n_kept), positions))
        values, weights, positions = map(np.concatenate, zip(*lists, strict=True))
        if bounds := survey.hot_beyond:
            low, high = np.array(bounds)
            is_sound = ((low <= values) & (values <= high)).all(axis=1)
            values, weights, positions = values[is_sound], weights[is_sound], positions[is_sound]
        threads = thread_count(options.threads)
        return WeightedPixels(values, weights, space, threads, positions), space

    def _thin(self, n_channels: int) -> Sample:
        keys = np.concatenate([sample.keys for sample in self._samples])
        values = np.concatenate([_widened(sample.values, n_channels) for sample in self._samples])
        positions = np.concatenate([sample.positions for sample in self._samples])
        kept = _lowest(keys, capacity(n_channels))
        if len(kept) < len(keys):
            self.cutoff = float(keys[kept].max())
        self._samples = [Sample(keys[kept], values[kept], positions[kept])]
        return self._samples[0]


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


def _check_alike(part: Contribution, first: Contribution) -> None:
    """Grey goes with colour, as r = g = b."""
    own, other = part.survey, first.survey
    counts = {own.n_channels, other.n_channels}
    if own.storage != other.storage or not (len(counts) == 1 or counts == {1, 3}):
        this, that = (f"{counted(s.n_channels, 'channel')} of {s.storage}" for s in (own, other))
        raise InputError(f"the image has {this}, but the first had {that}; convert it")
    if part.bands != first.bands:
        raise InputError("the image has data in other bands than the first; pick them with --bands")
    if _n_positions(part) != _n_positions(first):
        raise InputError("stacks and flat images cannot share positions; fit them apart")


def _n_positions(part: Contribution) -> int:
    return part.content.positions.shape[1] if isinstance(part.content, Sample) else 0


def _widened(values: Array, n_channels: int) -> Array:
    return values if values.shape[1] == n_channels else values.repeat(n_channels, axis=1)


def _lowest(keys: Floats, count: int) -> Array:
    """The places of the `count` lowest keys, in their own order."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys < np.partition(keys, count)[count])
