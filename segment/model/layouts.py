"""Pixels laid out as samples: as distinct colours where that is enough, and otherwise as tiles."""

from abc import ABC, abstractmethod

import numpy as np

from segment.arrays import Array, Floats, consecutive_ids
from segment.cluster.grouping import CUBE, SQUARE_SIDES, by_color, by_position
from segment.cluster.histogram import colors_of, count_colors, is_countable, paint_colors
from segment.cluster.lloyd import nearest_labels
from segment.cluster.samples import Samples
from segment.cluster.starts import Order
from segment.cluster.tiling import Tiling
from segment.features.space import FeatureSpace
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.measure.properties import mean_by_label

_MOST_POSITION_IN_A_SQUARE = 0.1  # Past this, small tiles make tighter boxes than sorted ones.


class PixelLayout(ABC):
    """An image's pixels as the engine's samples, with the way back from labels to an image."""

    samples: Samples

    @abstractmethod
    def paint(self, labels: Array, ids: Array) -> Array:
        """Return the image of `ids[label]` for the samples' labels, with 0 where excluded."""

    @abstractmethod
    def means(self, labels: Array, n_clusters: int) -> Floats:
        """Return each cluster's (k, C) mean in all prepared channels; NaN if it is empty."""

    def label(self, centers: Floats, ids: Array) -> Array:
        """Return the image of the id of each pixel's nearest centre."""
        return self.paint(nearest_labels(self.samples, centers), ids)


class TiledPixels(PixelLayout):
    """Every pixel: in small tiles, or sorted by colour within squares of (planes, side)."""

    def __init__(
        self,
        pixels: Pixels,
        space: FeatureSpace,
        threads: int,
        sorted_within: tuple[int, int] | None = None,
    ) -> None:
        self._pixels = pixels
        values, space = space.compact(pixels)
        grid, included = pixels.grid, pixels.included
        if sorted_within:
            members = by_color(values, grid, included, sorted_within, space.color.range, threads)
        else:
            members = by_position(grid, included)
        self._tiling = Tiling(grid, members, threads)
        self.samples = Samples(space.tiled(values, self._tiling), threads)

    def paint(self, labels: Array, ids: Array) -> Array:
        return self._tiling.paint(labels, ids)

    def means(self, labels: Array, n_clusters: int) -> Floats:
        image = self.paint(labels, consecutive_ids(n_clusters))
        return mean_by_label(self._pixels.values, image, n_clusters, self._tiling.threads)


class WeightedPixels(PixelLayout):
    """A list of pixels with weights: distinct colours, or a sample drawn from many images."""

    def __init__(
        self,
        values: Array,
        weights: Floats,
        space: FeatureSpace,
        threads: int,
        positions: Floats | None = None,
    ) -> None:
        """`values` is (n, C). `positions` is (n, coordinates), as shares of the longest side."""
        self._values, self._weights = values, weights
        blocks = space.listed(values, positions, weights=weights, threads=threads)
        self.samples = Samples(blocks, threads)

    def paint(self, labels: Array, ids: Array) -> Array:
        return ids.take(labels.reshape(-1)[: len(self._weights)])

    def means(self, labels: Array, n_clusters: int) -> Floats:
        flat = labels.ravel()[: len(self._weights)].astype(np.intp)
        sums = [np.bincount(flat, self._weights * row, n_clusters) for row in self._values.T]
        with np.errstate(invalid="ignore"):
            return np.transpose(sums) / np.bincount(flat, self._weights, n_clusters)[:, None]


class DistinctColors(WeightedPixels):
    """The distinct colours of one image, weighted by their counts."""

    def __init__(self, pixels: Pixels, space: FeatureSpace, threads: int) -> None:
        values, compact = space.compact(pixels)
        self._image, self._threads = (values, pixels.included), threads
        self._pixels = pixels
        self._level = space.color.range.span / compact.color.range.span
        self._codes, counts = count_colors(*self._image, threads)
        colors = colors_of(self._codes, values.dtype, values.shape[-1])
        super().__init__(colors, counts, compact, threads)

    def paint(self, labels: Array, ids: Array) -> Array:
        return paint_colors(*self._image, self._codes, labels, ids, self._threads)

    def means(self, labels: Array, n_clusters: int) -> Floats:
        if self._values.shape[-1] == self._pixels.n_channels:
            return super().means(labels, n_clusters) * self._level
        # Only groups' channels were counted.
        image = self.paint(labels, consecutive_ids(n_clusters))
        return mean_by_label(self._pixels.values, image, n_clusters, self._threads)


def lay_out(pixels: Pixels, space: FeatureSpace, threads: int) -> PixelLayout:
    """Return the layout on which many iterations run fastest."""
    if not space.position:
        values, _ = space.compact(pixels)
        if is_countable(values.dtype, values.shape[-1]):
            return DistinctColors(pixels, space, threads)
    # Groups' channels change slowly from pixel to pixel, so small tiles have tight boxes already.
    is_sorted = space.color and not space.groups.n_channels
    return TiledPixels(
        pixels, space, threads, _square_for(pixels.grid, space) if is_sorted else None
    )


def _square_for(grid: Grid, space: FeatureSpace) -> tuple[int, int] | None:
    """Return the (planes, side) within which to sort pixels by colour, or None for tiles.

    It is the largest square across which position counts for little, or in a volume a small cube.
    """
    pixel = space.position.weight / min(grid.pixels_per_side("xy")) if space.position else 0
    squares = [(1, side) for side in SQUARE_SIDES]
    if "z" in space.position.coordinates and grid.is_deep and grid.depth >= CUBE[0]:
        squares[1:] = [CUBE]
    # Many bands are costly enough to sort even a square that the image half fills.
    room = min(grid.shape[-2:]) * (2 if len(space.color) > 3 else 1)
    for thickness, side in squares:
        if side * pixel < _MOST_POSITION_IN_A_SQUARE and side <= room:
            return thickness, side
    return None


def column_order(pixels: Pixels, space: FeatureSpace) -> Order:
    """Return the included pixels in MATLAB's order: down the columns, and then by plane."""
    grid = pixels.grid
    n_planes, height, width = grid.planes

    def points(ranks: Array) -> Floats:
        if pixels.included is not None:
            ranks = np.flatnonzero(pixels.included.swapaxes(-1, -2))[ranks]
        plane, x, y = np.unravel_index(ranks, (n_planes, width, height))
        indices = np.ravel_multi_index((plane, y, x), grid.planes)
        values, compact = space.compact(pixels)
        positions = grid.locate(indices, space.position.coordinates)
        return compact.points(values.reshape(grid.size, -1)[indices], positions, grid)

    return Order(pixels.count, points)
