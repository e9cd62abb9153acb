"""Rendering an image's raw values as 8-bit RGB."""

import math
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, strips
from segment.colors.notation import LUMA
from segment.image.pixels import Pixels
from segment.image.ranges import BYTES, ValueRange

_MOST_DIRECTIONS = 12
_MOST_ANALYSED = 24  # With more points, BLAS leaves threads spinning that slow the next fit.
_N_PROJECTIONS = 200
_MOST_GAPS = 40_000  # Limits the pairwise distances computed over all the projections
_MARGIN = 25  # Levels left at both ends, for the pixels that lie beyond the landmarks


class Display(NamedTuple):
    """A mapping from raw values to RGB.

    It shows the range from black to white, or projects many bands linearly onto three colours.
    """

    range: ValueRange
    projection: Floats | None = None  # (C + 1, 3): the weights of each band, then an offset

    @classmethod
    def of(cls, value_range: ValueRange, landmarks: Floats) -> Self:
        """Return a display that tells the (n, C) `landmarks` apart, such as clusters' means."""
        n_channels = landmarks.shape[1]
        if n_channels <= 3 or (n_channels, value_range.storage) == (4, "uint8"):
            return cls(value_range)
        points = (
            landmarks[np.isfinite(landmarks).all(axis=1)] - value_range.low
        ) / value_range.span
        return cls(value_range, _projection(points))

    def show(self, values: Array) -> Array:
        """Return (..., C) raw values as (..., 3) uint8 RGB."""
        if values.dtype == np.uint8 and self.range == BYTES and self.projection is None:
            return values if values.shape[-1] == 3 else as_rgb(values)
        rows = values.reshape(-1, values.shape[-1])
        picture = np.empty((len(rows), 3), np.uint8)
        for part in strips(*rows.shape):
            picture[part] = self._levels(rows[part])
        return picture.reshape(*values.shape[:-1], 3)

    def photo(self, pixels: Pixels, index: tuple[int | slice, ...]) -> Array:
        """Return the part `index` of an image as uint8 RGB, white where it is transparent."""
        photo = self.show(pixels.values[index])
        if pixels.alpha is None:
            return photo
        return np.where(pixels.alpha[index][..., None] > 0, photo, np.uint8(255))

    def values_of(self, colors: Array, n_channels: int) -> Floats:
        """Return (n, n_channels) raw values whose first three bands show as (n, 3) RGB `colors`."""
        levels = colors @ LUMA[:, None] if n_channels == 1 else colors[:, :n_channels]
        levels = np.pad(levels, ((0, 0), (0, n_channels - levels.shape[1])))
        return np.asarray(self.range.low + levels * (self.range.span / 255))

    def _levels(self, rows: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):  # Excluded pixels may hold anything.
            shares = (rows - np.float64(self.range.low)) / self.range.span
            if self.projection is None:
                levels = 255 * shares[:, :3]
            else:
                levels = shares @ self.projection[:-1] + self.projection[-1]
        return as_rgb(np.nan_to_num(levels + 0.5, copy=False).clip(0, 255).astype(np.uint8))


def as_rgb(values: Array) -> Array:
    """Return (..., 3) values: grey as grey, two bands as magenta and green, or the first three."""
    return values.take({1: [0, 0, 0], 2: [0, 1, 0]}.get(values.shape[-1], [0, 1, 2]), axis=-1)


def _projection(points: Floats) -> Floats:
    """Return the (C + 1, 3) affine map to RGB that best separates the (n, C) `points`.

    The candidates are the first three principal components, and random mixtures of the leading
    ones.
    """
    n_bands = points.shape[1]
    if len(points) < 2 or not np.ptp(points, axis=0).any():
        return np.vstack([np.full((n_bands, 3), 255 / n_bands), np.zeros(3)])
    mean = points.mean(axis=0)
    some = points[:: -(-len(points) // _MOST_ANALYSED)]
    directions = np.linalg.svd(some - mean, full_matrices=False)[2][:_MOST_DIRECTIONS].T
    directions *= np.where(directions.sum(axis=0) < 0, -1, 1)
    n_mixes = min(_N_PROJECTIONS, max(_MOST_GAPS // math.comb(len(points), 2), 1))
    mixes = np.random.default_rng(0).normal(size=(n_mixes, directions.shape[1], 3))
    mixes[0] = np.eye(directions.shape[1], 3)

    colors = (points - mean) @ directions @ mixes
    lows, highs = colors.min(axis=1), colors.max(axis=1)
    # A colour along which the points hardly differ would only show noise if it were stretched.
    spans = np.maximum(highs - lows, (highs - lows).max(axis=1, keepdims=True) / 4)
    best = 0
    if n_mixes > 1:
        first, second = np.triu_indices(len(points), 1)
        gaps = (colors[:, first] - colors[:, second]) / spans[:, None]
        best = int((1 / ((gaps**2).sum(axis=2) + 1e-4)).sum(axis=1).argmin())
    gains = (255 - 2 * _MARGIN) / spans[best]
    slopes = directions @ mixes[best] * gains
    return np.vstack([slopes, 127.5 - (lows[best] + highs[best]) / 2 * gains - mean @ slopes])
