"""Superpixels: k-means on colour and position from a grid of seeds, as in SLIC (Achanta, 2012)."""

import numpy as np

from segment.arrays import Array, Mask
from segment.data.grid import Grid
from segment.labels.absorbing import keep_largest
from segment.labels.sums import mean_by_label
from segment.methods.regions.enlarging import enlarge
from segment.methods.regions.local import LocalKMeans
from segment.methods.regions.miniature import Miniature
from segment.options import MAX_CLUSTERS

COMPACTNESS = 18.0  # The Lab distance that counts as much as the distance between two seeds
_FEWEST_UPDATES, _MOST_UPDATES = 5, 12
_ROWS_PER_INTERVAL = 4  # An update reads about this many of the rows between two seeds.


def find_superpixels(
    planes: Array, grid: Grid, included: Mask | None, count: int, threads: int
) -> tuple[Array, int]:
    """About `count` connected superpixels or supervoxels: ids from 1, and their number.

    `planes` is (n, *grid.shape) float32, in the units of Lab.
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
    """Found in the miniature, and then redrawn at the photo's size."""
    grid = Grid.of(small.lab.shape[1:])
    labels, n_found = find_superpixels(small.lab, grid, small.included, count, threads)
    if small.step == 1:
        return labels, n_found
    means = mean_by_label(small.values, labels, n_found, 1)
    return keep_largest(enlarge(labels, small, photo, included, threads), n_found, photo, means)


def _seeds(grid: Grid, included: Mask | None, count: int) -> tuple[Array, float]:
    """Up to about `count` included pixels in staggered rows, and the distance between them."""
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
