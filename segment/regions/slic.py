"""SLIC superpixels and supervoxels (Achanta and others, 2012).

This is k-means on colour and position from a grid of seeds, in which each centre competes only for
the pixels in a window around it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask
from segment.image.grid import Grid
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, as_lanes, load, minimum, multiply_add, store
from segment.jit.parts import claim, run_parts
from segment.measure.properties import mean_by_label
from segment.measure.small_components import keep_largest
from segment.options import MAX_CLUSTERS
from segment.regions.miniature import Miniature
from segment.regions.upsampling import upsample_labels

_Z, _Y, _X, _COLOR = range(4)
_KEY_LIMIT = 1 << 31
_MAX_UNASSIGNED = 0.02
_BAND = 32  # The rows of one part
_PIXELS_PER_THREAD = 3 << 14
_LANES = np.arange(WIDTH, dtype=np.float32)


class _SearchSpace(NamedTuple):
    planes: Array  # (n, pixels)
    each_plane: Sequence[int]
    included: Mask
    shape: tuple[int, int, int]
    radius: Floats  # Along z, y and x: how far from a centre its pixels may lie,
    weights: Floats  # and the colour distance that equals one pixel
    label_limit: int  # A power of two above every label
    lanes: Array


class _RowSample(NamedTuple):
    """Every `stride`-th row, from an offset that changes with the plane and the `phase`."""

    stride: int
    phase: int


class LocalKMeans:
    """SLIC's k-means on (n, *grid.shape) `planes`, from the flat pixel indices `seeds`.

    `interval` is the distance between seeds, and weighs as much as a colour distance of
    `compactness`.
    """

    def __init__(
        self,
        planes: Array,
        grid: Grid,
        included: Mask | None,
        seeds: Array,
        interval: float,
        compactness: float,
        threads: int,
    ) -> None:
        flat = planes.reshape(len(planes), -1)
        if grid.shape[-1] < WIDTH:  # Lanes then run on past the end of the last row.
            flat = np.pad(flat, ((0, 0), (0, WIDTH)))
        steps = np.array((1.0, *grid.spacing)[-3:]) / interval
        self._space = _SearchSpace(
            planes=frozen(flat),
            each_plane=unrolled(range(len(planes)), len(planes) == 3),
            included=kernel_mask(included),
            shape=grid.planes,
            radius=np.maximum(1 / steps, 1),
            weights=compactness * steps,
            label_limit=1 << (len(seeds) + 1).bit_length(),
            lanes=_LANES,
        )
        self._centers = np.column_stack([*np.unravel_index(seeds, grid.planes), flat[:, seeds].T])
        self._centers = np.ascontiguousarray(self._centers, np.float64)
        self._labels = np.empty(grid.planes, np.uint16 if len(seeds) < 65535 else np.uint32)
        self._shape, self._threads = grid.shape, threads

    @property
    def colors(self) -> Floats:
        """Return the (labels, n) colour of each label; the last is for unassigned pixels."""
        return np.vstack([self._centers[:, _COLOR:], self._centers[:, _COLOR:].mean(axis=0)])

    def update(self, stride: int, phase: int) -> None:
        """Move each centre to the mean of its pixels in every `stride`-th row."""
        rows = _RowSample(stride, phase)
        while True:
            self._assign(rows)
            sums = np.zeros((len(self._centers) + 2, self._centers.shape[1] + 1))
            _sum(self._space, rows, self._labels, sums)
            if sums[-1, -1] <= _MAX_UNASSIGNED * sums[1:, -1].sum():
                break
            # In a thin image or mask, seeds lie farther apart than its area suggests.
            self._space = self._space._replace(radius=2 * self._space.radius)
        _move_to_means(sums, self._centers)

    def labels(self) -> Array:
        """Return labels from 1, with 0 where excluded and an extra one outside every window."""
        self._assign(_RowSample(1, 0))
        return self._labels.reshape(self._shape)

    def _assign(self, rows: _RowSample) -> None:
        depth, height, width = self._space.shape
        threads = min(self._threads, self._labels.size // rows.stride // _PIXELS_PER_THREAD + 1)
        scratch = [np.empty((_BAND, max(width, WIDTH)), np.int32) for _ in range(threads)]
        n_parts = depth * -(-height // (_BAND * rows.stride))
        arguments = self._space, rows, self._centers, self._labels
        run_parts(_assign, n_parts, threads, *arguments, private=scratch)


@inline
def _first_row(rows: _RowSample, z: int) -> int:
    return (rows.phase + z) * (rows.stride // 2 | 1) % rows.stride


@kernel
def _assign(
    queue: Array, space: _SearchSpace, rows: _RowSample, centers: Floats, labels: Array, keys: Array
) -> None:
    """Label the sampled rows with their nearest centres.

    A key holds an integer distance above the bits of a label, so the lowest key names the nearest
    centre.
    """
    (_, height, width), stride = space.shape, rows.stride
    n_bands = -(-height // (_BAND * stride))
    for part in claim(queue):
        z = part // n_bands
        top = part % n_bands * _BAND * stride + _first_row(rows, z)
        n_rows = min(_BAND, -(-(height - top) // stride))
        for row in range(n_rows):
            for x in range(keys.shape[1]):
                keys[row, x] = _KEY_LIMIT - space.label_limit + len(centers) + 1
        for center in range(len(centers)):
            below, radius = centers[center, _Y] - top, space.radius[_Y]
            is_level = abs(centers[center, _Z] - z) <= space.radius[_Z]
            if is_level and -radius <= below <= n_rows * stride + radius:
                first = max(int(np.ceil((below - radius) / stride)), 0)
                stop = min(int((below + radius) / stride) + 1, n_rows)
                _offer_center(space, centers, center, (z, top, stride), (first, stop), keys)
        for row in range(n_rows):
            y = np.uint64(top + row * stride)
            for x in range(width):
                labels[np.uint64(z), y, x] = keys[row, x] & (space.label_limit - 1)
            if len(space.included):
                start = (z * height + top + row * stride) * width
                for x in range(width):
                    labels[np.uint64(z), y, x] *= space.included[np.uint64(start + x)]


@inline
def _offer_center(
    space: _SearchSpace,
    centers: Floats,
    center: int,
    band: tuple[int, int, int],
    span: tuple[int, int],
    keys: Array,
) -> None:
    """Lower the keys of the pixels in a centre's window, in a `span` of a band's rows."""
    (_, height, width), (z, top, stride) = space.shape, band
    across = ((centers[center, _Z] - z) * space.weights[_Z]) ** 2
    farthest = _KEY_LIMIT // space.label_limit * 0.99
    n_vectors = int(2 * min(space.radius[_X], width)) // WIDTH + 1
    start = max(int(centers[center, _X]) - n_vectors * WIDTH // 2, 0)
    for place in range(start, min(start + n_vectors * WIDTH, width), WIDTH):
        left = min(place, keys.shape[1] - WIDTH)
        aside = (load(space.lanes, 0) + (left - centers[center, _X])) * space.weights[_X]
        aside = multiply_add(aside, aside, across)
        for row in range(span[0], span[1]):
            y = top + row * stride
            distance = aside + ((y - centers[center, _Y]) * space.weights[_Y]) ** 2
            for plane in range(len(space.each_plane)):
                color = load(space.planes, (plane, (z * height + y) * width + left))
                gap = color - centers[center, _COLOR + plane]
                distance = multiply_add(gap, gap, distance)
            whole = as_lanes(minimum(distance, farthest), np.int32)
            key = whole * space.label_limit + (center + 1)
            store(keys, (row, left), minimum(key, load(keys, (row, left))))


@kernel
def _sum(space: _SearchSpace, rows: _RowSample, labels: Array, sums: Floats) -> None:
    """Add a sample of pixels to their labels' `sums` of position, colour and count."""
    (depth, height, width), count = space.shape, sums.shape[1] - 1
    step = 1 if rows.stride == 1 else max(rows.stride // 2, 2)
    for z in range(depth):
        for y in range(_first_row(rows, z), height, rows.stride):
            start = (z * height + y) * width
            for x in range(rows.phase % step, width, step):
                label = labels[np.uint64(z), np.uint64(y), np.uint64(x)]
                if z:
                    sums[label, _Z] += z
                sums[label, _Y] += y
                sums[label, _X] += x
                sums[label, np.uint64(count)] += 1
                for plane in range(len(space.each_plane)):
                    sums[label, _COLOR + plane] += space.planes[plane, np.uint64(start + x)]


@kernel
def _move_to_means(sums: Floats, centers: Floats) -> None:
    for center in range(len(centers)):
        count = sums[center + 1, -1]
        for column in range(centers.shape[1] if count else 0):
            centers[center, column] = sums[center + 1, column] / count


COMPACTNESS = 18.0  # The Lab distance that counts as much as the distance between two seeds
_FEWEST_UPDATES, _MOST_UPDATES = 5, 12
_ROWS_PER_INTERVAL = 4  # An update reads about this many of the rows between two seeds.


def find_superpixels(
    planes: Array, grid: Grid, included: Mask | None, count: int, threads: int
) -> tuple[Array, int]:
    """Return about `count` connected superpixels as labels from 1, and their number.

    `planes` is (n, *grid.shape) float32, in the units of Lab. A volume gives supervoxels.
    """
    seeds, interval = _seeds(grid, included, count)
    kmeans = LocalKMeans(planes, grid, included, seeds, interval, COMPACTNESS, threads)
    stride = max(1, int(interval / grid.spacing[-2] / _ROWS_PER_INTERVAL))
    # The fewer rows an update reads, the more updates there is time for.
    for update in range(min(max(2 * stride - 1, _FEWEST_UPDATES), _MOST_UPDATES)):
        kmeans.update(stride, update)
    return keep_largest(kmeans.labels(), count, np.moveaxis(planes, 0, -1), kmeans.colors)


def superpixels_of_photo(
    photo: Array, included: Mask | None, small: Miniature, count: int, threads: int
) -> tuple[Array, int]:
    """Return the miniature's superpixels as (H, W) labels of `photo`, and their number."""
    grid = Grid.of(small.lab.shape[1:])
    labels, n_found = find_superpixels(small.lab, grid, small.included, count, threads)
    if small.step == 1:
        return labels, n_found
    means = mean_by_label(small.values, labels, n_found, 1)
    return keep_largest(
        upsample_labels(labels, small, photo, included, threads), n_found, photo, means
    )


def _seeds(grid: Grid, included: Mask | None, count: int) -> tuple[Array, float]:
    """Return the flat indices of about `count` seeds in staggered rows, and their interval."""
    depth, height, width = grid.planes
    size = grid.size if included is None else int(np.count_nonzero(included))
    count = min(count, size)
    n_points = round(count * grid.size / size)
    sides = np.multiply(grid.shape, grid.spacing)
    n_layers = round(sides[0] * (n_points / sides.prod()) ** (1 / 3)) if grid.is_stack else 1
    n_layers = min(max(n_layers, -(-n_points // (height * width))), depth, n_points)
    per_layer = n_points // n_layers
    n_rows = round((per_layer * sides[-2] / sides[-1]) ** 0.5)
    n_rows = min(max(n_rows, -(-per_layer // width)), height, per_layer)

    # One line that winds through all the rows holds exactly as many points as are wanted.
    line, along = np.divmod((np.arange(n_points) + 0.5) * (n_layers * n_rows / n_points), 1)
    layer, row = np.divmod(line, n_rows)
    places = (layer + 0.5) * (depth / n_layers), (row + 0.5) * (height / n_rows), along * width
    seeds = np.asarray(np.ravel_multi_index(tuple(np.array(places, int)), grid.planes))
    if included is not None:
        seeds = seeds[included.ravel()[seeds]]
        if not 0.8 * count <= len(seeds) <= min(1.2 * count, MAX_CLUSTERS):  # Too thin for a grid
            seeds = np.flatnonzero(included)[(2 * np.arange(count) + 1) * size // (2 * count)]
    area = size * grid.pixel_size / count
    if n_layers == 1 and grid.is_stack:  # A thin stack's seeds only spread sideways.
        return seeds, (area / sides[0]) ** 0.5
    return seeds, area ** (1 / len(sides))
