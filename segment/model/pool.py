"""Pixels pooled from many images, or from many chunks of one, in bounded memory.

Counts of colours add up, so that pool is exact. Any other is a uniform sample.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, in_every_channel, seed_of
from segment.cluster.histogram import N_CODES, Histogram, colors_of, count_colors, is_countable
from segment.cluster.starts import NEED_ORDER
from segment.errors import InputError, OptionError
from segment.features.groups import FeatureGroups, requested_groups
from segment.features.pixelwise import Position
from segment.features.space import FeatureSpace
from segment.image.grid import Grid
from segment.image.loading import NOTHING_LEFT, ImageLike
from segment.image.pixels import Pixels
from segment.image.ranges import RangeStatistics, ValueRange
from segment.image.sampling import Sample, capacity, draw_sample, widened, window_for
from segment.model.layouts import WeightedPixels
from segment.mrf.seeds import Seeds
from segment.notices import counted, notify
from segment.options import ImageOptions, thread_count


class PoolSettings(NamedTuple):
    """What a worker needs to know to turn an image into a `PoolPart`."""

    options: ImageOptions
    seed: int
    groups: FeatureGroups = FeatureGroups()
    value_range: ValueRange | None = None  # Known once the groups are fitted

    @property
    def needs_groups(self) -> bool:
        """Whether the options ask for feature groups that have yet to be fitted."""
        return self.value_range is None and bool(requested_groups(self.options))

    def halo(self, grid: Grid) -> tuple[int, ...]:
        """Return the halo that a chunk needs to give the same windows as the whole image."""
        stride = self.groups.stride
        depth, *sides = window_for(grid, self.options, stride) or (1, 1, 1)
        halves = {"t": 0, "z": depth // 2} | dict.fromkeys("yx", max(sides) // 2 * stride)
        own = zip(grid.axes, self.groups.halo(grid), strict=True)
        return tuple(width + halves[axis] for axis, width in own)


class PoolPart(NamedTuple):
    """What one image adds to a pool. It is small enough to send between machines."""

    range_statistics: RangeStatistics
    bands: tuple[int, ...] | None
    coordinates: str
    dtype: np.dtype[Any]
    n_pixels: int
    content: Histogram | Sample
    seeds: Seeds | None


def pool_part(
    pixels: Pixels,
    settings: PoolSettings,
    number: int,
    cutoff: float,
    marks: ImageLike | None = None,
) -> PoolPart:
    """Return the histogram or the random sample of the image or chunk with this `number`.

    `cutoff` is the pool's, at any earlier time: it saves work and never changes the result.
    """
    options, core = settings.options, pixels.without_halo()
    grid, n_channels = core.grid, core.n_channels
    coordinates = Position.choose(options, n_channels, grid.coordinates).coordinates
    if settings.value_range:
        pixels = settings.groups.prepared(pixels.without_hot(), settings.value_range, 1)
    window, dtype = window_for(grid, options, settings.groups.stride), pixels.values.dtype
    content: Histogram | Sample
    if not (coordinates or window or settings.groups.n_channels) and is_countable(
        dtype, n_channels
    ):
        counted_part = pixels.without_halo()
        codes, counts = count_colors(counted_part.values, counted_part.included, 1)
        content = Histogram(codes.copy(), counts.copy())  # They are views of far larger buffers.
    else:
        rng = np.random.default_rng((settings.seed, number))
        content = draw_sample(pixels, coordinates, window, cutoff, rng)
    seeds = None
    if marks is not None:
        rng = np.random.default_rng((settings.seed, number))
        seeds = Seeds.read(marks, options.max_pixels, core, pixels, coordinates, rng)
    return PoolPart(
        core.range_statistics, core.bands, grid.coordinates, dtype, core.count, content, seeds
    )


class Pool:
    """The summed histograms, or a reservoir sample, of all the parts that were added."""

    def __init__(self, options: ImageOptions) -> None:
        if isinstance(options.init, str) and options.init in NEED_ORDER:
            problem = f"{options.init} needs the pixel order of one image in memory; use k-means++"
            raise OptionError("init", problem)
        # Each image brings its own mask and marks. The settings says only whether there are marks.
        shared = replace(options, mask=None, marks=None if options.marks is None else ())
        self.settings = PoolSettings(shared, seed_of(options.rng))
        self.seeds: Seeds | None = None
        self.cutoff = 1.0
        self.n_pixels = self._n_sampled_from = 0
        self._first: PoolPart | None = None  # With the range statistics of all
        self._counts: dict[tuple[np.dtype[Any], int], Floats] = {}  # By type and channels
        self._samples: list[Sample] = []

    def add(self, part: PoolPart) -> None:
        """Add an image's part, or raise InputError if it cannot share a fit with the first."""
        if self._first:
            _check_alike(part, self._first)
        if part.seeds:
            self.seeds = self.seeds.joined(part.seeds) if self.seeds else part.seeds
        if self._first:
            self._first = self._first._replace(
                range_statistics=self._first.range_statistics.joined(part.range_statistics)
            )
        else:
            self._first = part
        self.n_pixels += part.n_pixels
        if isinstance(part.content, Histogram):
            kind = part.dtype, part.range_statistics.n_channels
            if kind not in self._counts:  # Only the pages that colours touch take memory.
                self._counts[kind] = np.zeros(N_CODES)
            self._counts[kind][part.content.codes] += part.content.counts
            return
        self._n_sampled_from += part.n_pixels
        self._samples.append(part.content)
        held = sum(len(sample.keys) for sample in self._samples)
        room = capacity(part.content.values.shape[-1], part.content.included.shape[1:])
        if held > 1.5 * room or len(self._samples) > 256:
            self._thin()

    def use_groups(self, groups: FeatureGroups, value_range: ValueRange) -> None:
        """Set the feature groups of all images, with the range in which they were fitted."""
        self.settings = self.settings._replace(groups=groups, value_range=value_range)

    def space(self) -> FeatureSpace:
        """Return the feature space of the pooled images."""
        if not (self._first and self.n_pixels):
            raise InputError(NOTHING_LEFT if self._first else "there are no images to fit")
        statistics = self._first.range_statistics
        bands = self._first.bands
        coordinates = self._first.coordinates
        options, _, groups, value_range = self.settings
        return FeatureSpace.choose(
            options,
            statistics.n_channels,
            value_range or statistics.range,
            bands,
            coordinates,
            groups,
        )

    def sample(self) -> Sample:
        """Return the sampled windows, with hot pixels excluded."""
        sample = self._thin()
        return sample._replace(included=sample.included & self._is_not_hot(sample.values))

    def lay_out(self, space: FeatureSpace) -> WeightedPixels:
        """Return the pooled pixels as weighted samples."""
        lists = []
        for (dtype, n_channels), counts in sorted(self._counts.items(), key=str):
            codes = np.flatnonzero(counts)
            colors = widened(colors_of(codes, dtype, n_channels), space.color.n_channels)
            lists.append((colors, counts[codes], np.empty((len(codes), 0))))
        if self._n_sampled_from:
            _, values, positions, _ = self._thin()
            values = widened(values, space.n_prepared_channels)
            n_kept, n_pixels = len(values), self._n_sampled_from
            if n_kept < n_pixels:
                notify(f"fitted on a random sample of {n_kept:,} of the {n_pixels:,} pixels")
            lists.append((values, np.full(n_kept, n_pixels / n_kept), positions))
        values, weights, positions = map(np.concatenate, zip(*lists, strict=True))
        kept, threads = self._is_not_hot(values), thread_count(self.settings.options.threads)
        return WeightedPixels(values[kept], weights[kept], space, threads, positions[kept])

    def _is_not_hot(self, values: Array) -> Mask:
        """Return which of the (..., C) `values` are not hot. Prepared images have none."""
        assert self._first
        if self.settings.value_range or not (bounds := self._first.range_statistics.hot_beyond):
            return np.ones(values.shape[:-1], bool)
        low, high = np.array(bounds)
        return in_every_channel((low <= values) & (values <= high))

    def _thin(self) -> Sample:
        """Return the sample, after dropping all but the lowest keys that there is room for."""
        assert self._first
        every = Sample.joined(self._samples)
        kept = every.lowest(capacity(every.values.shape[-1], every.included.shape[1:]))
        if len(kept.keys) < len(every.keys):
            self.cutoff = float(kept.keys.max())
        self._samples = [kept]
        return kept


def _check_alike(part: PoolPart, first: PoolPart) -> None:
    """Raise InputError unless two images can be pooled. Grey goes with colour, as r = g = b."""
    own, other = part.range_statistics, first.range_statistics
    counts = {own.n_channels, other.n_channels}
    if own.storage != other.storage or not (len(counts) == 1 or counts == {1, 3}):
        this, that = (f"{counted(s.n_channels, 'channel')} of {s.storage}" for s in (own, other))
        raise InputError(f"the image has {this}, but the first had {that}; convert it")
    if part.bands != first.bands:
        raise InputError("the image has data in other bands than the first; pick them with --bands")
    if _sampled_shape(part) != _sampled_shape(first):
        raise InputError(
            "volumes and flat images cannot share positions or smoothing; fit them apart"
        )


def _sampled_shape(part: PoolPart) -> tuple[int, ...] | None:
    if isinstance(part.content, Histogram) or part.content.positions.shape[1:] == (0,):
        return None
    return part.content.positions.shape[1:]
