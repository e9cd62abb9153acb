"""Pixels pooled from many images, or from many chunks of one, in bounded memory.

Counts of 8-bit colours add up, so that pool is exact. Any other is a uniform sample: each pixel
draws a random key, and those with the lowest keys stay.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, seed_of
from segment.cluster.starts import NEED_ORDER
from segment.errors import InputError, OptionError
from segment.image.colors import Window
from segment.image.features import FeatureSpace
from segment.image.histogram import N_CODES, Histogram, colors_of, count_colors, is_countable
from segment.image.layouts import Listed
from segment.image.loading import NOTHING_LEFT
from segment.image.pixels import Pixels, Scale
from segment.notices import counted, notify
from segment.options import ImageOptions

_SAMPLE_PIXELS = 1_000_000
_SAMPLE_VALUES = 8_000_000


class Sample(NamedTuple):
    keys: Floats
    values: Array  # (n, C)
    positions: Floats  # (n, 2), as shares of the longer side


class Share(NamedTuple):
    """What one image adds to a pool. It is small enough to send between machines."""

    depth: str
    n_channels: int
    n_pixels: int
    extremes: tuple[float, float]
    content: Histogram | Sample


def share_of(
    pixels: Pixels,
    options: ImageOptions,
    seed: Sequence[int],
    cutoff: float,
    longer_side: float | None = None,
    origin: Sequence[float] = (0, 0),
) -> Share:
    """`cutoff` is the pool's, at any earlier time: it saves work and never changes the result."""
    space = FeatureSpace.choose(options, pixels.n_channels, Scale(pixels.depth, 0, 1))
    content: Histogram | Sample
    if (
        pixels.depth == "uint8"
        and not space.axes
        and is_countable(pixels.values.dtype, pixels.n_channels)
    ):
        content = count_colors(pixels.values, pixels.included, 1)
    else:
        keys = np.random.default_rng(seed).random(pixels.shape)
        if pixels.included is not None:
            keys[~pixels.included] = np.inf
        places = np.flatnonzero(keys < cutoff)
        places = places[_lowest(keys.ravel()[places], _capacity(pixels.n_channels))]
        y, x = np.divmod(places, pixels.shape[1])
        positions = (np.column_stack([x, y]) + origin) / (longer_side or max(pixels.shape))
        content = Sample(keys[y, x], pixels.values[y, x], positions)
    return Share(pixels.depth, pixels.n_channels, pixels.count, pixels.extremes, content)


class Pool:
    def __init__(self, options: ImageOptions) -> None:
        if isinstance(options.init, str) and options.init in NEED_ORDER:
            problem = f"{options.init} needs the pixel order of one image in memory; use k-means++"
            raise OptionError("init", problem)
        self._options = options
        self.seed = seed_of(options.rng)
        self.cutoff = 1.0
        self.n_pixels = 0
        self._kind: tuple[str, int] | None = None
        self._lowest, self._highest = np.inf, -np.inf
        self._counts = np.zeros(N_CODES)  # Only the pages that colours touch take memory.
        self._samples: list[Sample] = []

    def add(self, share: Share) -> None:
        self._kind = self._kind or (share.depth, share.n_channels)
        if (share.depth, share.n_channels) != self._kind:
            this, first = (
                f"{counted(n, 'channel')} of {depth}" for depth, n in (share[:2], self._kind)
            )
            raise InputError(f"the image has {this}, but the first had {first}; convert it")
        self.n_pixels += share.n_pixels
        self._lowest = min(self._lowest, share.extremes[0])
        self._highest = max(self._highest, share.extremes[1])
        if isinstance(share.content, Histogram):
            self._counts[share.content.codes] += share.content.counts
            return
        self._samples.append(share.content)
        held = sum(len(sample.keys) for sample in self._samples)
        if held > 1.5 * _capacity(share.n_channels) or len(self._samples) > 256:
            self._thin()

    def lay_out(self, threads: int) -> tuple[Listed, FeatureSpace, Window]:
        if not (self._kind and self.n_pixels):
            raise InputError(NOTHING_LEFT if self._kind else "there are no images to fit")
        depth, n_channels = self._kind
        scale = Scale.of(depth, self._lowest, self._highest)
        space, window = FeatureSpace.choose(self._options, n_channels, scale), Window(0.0, 255.0)
        if not self._samples:
            codes = np.flatnonzero(self._counts)
            colors = colors_of(codes, np.dtype(np.uint8), n_channels)
            return Listed(colors, self._counts[codes], space, threads), space, window
        keys, values, positions = self._thin()
        if len(keys) < self.n_pixels:
            notify(f"fitted on a random sample of {len(keys):,} of the {self.n_pixels:,} pixels")
        weights = np.full(len(keys), self.n_pixels / len(keys))
        window = (
            window
            if depth == "uint8"
            else Window.stretched(values, scale, (self._lowest, self._highest))
        )
        return Listed(values[:, None], weights, space, threads, positions[:, None]), space, window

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
