"""Pixels laid out as samples: as distinct colours where that is enough, and otherwise as tiles."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assignment import nearest_labels
from segment.cluster.places import SQUARE_SIDES, by_color
from segment.cluster.samples import Samples
from segment.cluster.starts import Order
from segment.cluster.tiles import Tiling
from segment.image.features import FeatureSpace
from segment.image.histogram import colors_of, count_colors, is_countable, paint_colors
from segment.image.lab import lab_blocks
from segment.image.pixels import Pixels, Scale
from segment.image.sums import sum_by_label

_MOST_POSITION_IN_A_SQUARE = 0.1  # Past this, small tiles make tighter boxes than sorted ones.
_BYTES = Scale("uint8", 0.0, 255.0)


class Layout(ABC):
    """Samples that stand for pixels, and the way from their labels to a label image."""

    samples: Samples

    @abstractmethod
    def paint(self, labels: Array, ids: Array) -> Array:
        """The image of `ids[label]` for labels of the samples, with 0 where pixels are excluded."""

    @abstractmethod
    def means(self, labels: Array, n_clusters: int) -> Floats:
        """Each cluster's mean in all the image's channels and units; NaN if it is empty."""

    def label(self, centers: Floats, ids: Array) -> Array:
        return self.paint(nearest_labels(self.samples, centers), ids)


class Tiles(Layout):
    """Every pixel, in tiles. The pixels may be part of a larger image, or every n-th of one."""

    def __init__(
        self,
        pixels: Pixels,
        space: FeatureSpace,
        threads: int,
        longer_side: float | None = None,
        origin: Sequence[float] = (0, 0),
        *,
        sorted_within: int = 0,
    ) -> None:
        self._pixels = pixels
        values, space = narrowed(pixels, space)
        places = None
        if sorted_within:
            places = by_color(values, pixels.included, sorted_within, *space.scale[1:], threads)
        self._tiling = Tiling(pixels.shape, pixels.included, threads, places)
        offset, divisor = space.units(longer_side or max(pixels.shape), origin)
        channels = _channel_blocks(self._tiling, values, space)
        blocks = self._tiling.blocks(channels, space.axes, offset=offset, divisor=divisor)
        self.samples = Samples(blocks, threads)

    def paint(self, labels: Array, ids: Array) -> Array:
        return self._tiling.paint(labels, ids)

    def means(self, labels: Array, n_clusters: int) -> Floats:
        image = self.paint(labels, consecutive_ids(n_clusters))
        return sum_by_label(self._pixels.values, image, n_clusters, self._tiling.threads).means


class Listed(Layout):
    """A list of pixels with weights: distinct colours, or a sample drawn from many images."""

    def __init__(
        self,
        values: Array,
        weights: Floats,
        space: FeatureSpace,
        threads: int,
        positions: Floats | None = None,
    ) -> None:
        """`values` is (n, 1, C). `positions` is (n, 1, 2), as shares of the longer side."""
        self._values, self._weights = values, weights
        self._tiling = tiling = Tiling(values.shape, None, threads)
        channels = _channel_blocks(tiling, values, space)
        if positions is not None and space.axes:
            channels = np.concatenate([channels, tiling.cut(positions, space.axes)], axis=1)
        offset, divisor = space.units(1)
        blocks = tiling.blocks(channels, offset=offset, divisor=divisor, weights=weights)
        self.samples = Samples(blocks, threads)

    def paint(self, labels: Array, ids: Array) -> Array:
        return self._tiling.paint(labels, ids)

    def means(self, labels: Array, n_clusters: int) -> Floats:
        flat = labels.ravel()[: len(self._weights)].astype(np.intp)
        sums = [np.bincount(flat, self._weights * row, n_clusters) for row in self._values[:, 0].T]
        with np.errstate(invalid="ignore"):
            return np.transpose(sums) / np.bincount(flat, self._weights, n_clusters)[:, None]


class Colors(Listed):
    """The distinct colours of one image."""

    def __init__(self, pixels: Pixels, values: Array, space: FeatureSpace, threads: int) -> None:
        self._image = values, pixels.included
        self._codes, counts = count_colors(*self._image, threads)
        super().__init__(
            colors_of(self._codes, values.dtype, values.shape[2]), counts, space, threads
        )
        self._step = 1.0 if values is pixels.values else pixels.scale.span / _BYTES.span

    def paint(self, labels: Array, ids: Array) -> Array:
        by_color = super().paint(labels, ids).ravel()
        return paint_colors(*self._image, self._codes, by_color, self._tiling.threads)

    def means(self, labels: Array, n_clusters: int) -> Floats:
        return super().means(labels, n_clusters) * self._step


def lay_out(pixels: Pixels, space: FeatureSpace, threads: int) -> Layout:
    """The layout on which many iterations run fastest."""
    if not space.axes:
        values, narrow_space = narrowed(pixels, space)
        if is_countable(values.dtype, pixels.n_channels):
            return Colors(pixels, values, narrow_space, threads)
    pixel = space.position_weight / max(pixels.shape) if space.axes else 0
    fitting = (
        side
        for side in SQUARE_SIDES
        if side * pixel < _MOST_POSITION_IN_A_SQUARE and side <= min(pixels.shape)
    )
    return Tiles(pixels, space, threads, sorted_within=next(fitting, 0) if space.channels else 0)


def column_order(pixels: Pixels, space: FeatureSpace) -> Order:
    """The included pixels, counted down the columns as MATLAB stores them."""

    def points(indices: Array) -> Floats:
        if pixels.included is not None:
            indices = np.flatnonzero(pixels.included.T)[indices]
        x, y = np.divmod(indices, pixels.shape[0])
        values, narrow_space = narrowed(pixels, space)
        return narrow_space.points(values[y, x], np.column_stack([x, y]), max(pixels.shape))

    return Order(pixels.count, points)


def consecutive_ids(count: int) -> Array:
    return np.arange(1, count + 1, dtype=np.min_scalar_type(count))


def _channel_blocks(tiling: Tiling, values: Array, space: FeatureSpace) -> Array:
    if not (space.is_lab and space.channels):
        return tiling.cut(values, space.channels)
    lab = lab_blocks(tiling.cut(values, range(values.shape[2])), *space.scale[1:], tiling.threads)
    return lab if len(space.channels) == 3 else lab[:, space.channels]


def narrowed(pixels: Pixels, space: FeatureSpace) -> tuple[Array, FeatureSpace]:
    """The pixels as bytes, if that is all they are: it is faster, and gives the same clusters."""
    if pixels.depth == "uint8" or space.scale[1:] != pixels.scale[1:] or pixels.as_bytes is None:
        return pixels.values, space
    return pixels.as_bytes, replace(space, scale=_BYTES)
