"""Superpixels: k-means on Lab and position from a grid of centres, as in SLIC (Achanta, 2012)."""

from collections import deque

import numpy as np

from segment.arrays import Array, Mask
from segment.cluster.assign.assignment import Assignment
from segment.cluster.lloyd import lloyd
from segment.cluster.samples.samples import Samples
from segment.data.grid import Grid
from segment.features.grouping import by_position
from segment.features.tiling import Tiling
from segment.labels.absorbing import keep_largest
from segment.labels.sums import mean_by_label
from segment.methods.regions.miniature import Miniature, enlarge
from segment.options import MAX_CLUSTERS

COMPACTNESS = 18.0  # The Lab distance that counts as much as one grid spacing
N_UPDATES = 5


def find_superpixels(
    photo: Array, included: Mask | None, small: Miniature, count: int, threads: int
) -> tuple[Array, int]:
    """About `count` connected superpixels at the photo's size: ids from 1, and their number."""
    colors = np.dstack(tuple(small.lab))
    x, y, spacing = _seeds(colors.shape[:2], small.included, count)

    grid = Grid.of(colors.shape[:-1])
    tiling = Tiling(grid, by_position(grid, small.included), threads)
    divisor = np.array([COMPACTNESS] * 3 + [spacing] * 2)
    blocks = tiling.blocks(tiling.cut(colors, range(3)), "xy", np.zeros(5), divisor)
    samples = Samples(blocks, threads)
    start = samples.to_features(np.column_stack([colors[y, x], x, y]))
    assignment = Assignment(samples, len(start))
    (last,) = deque(lloyd(assignment, start, max_iter=N_UPDATES, tol=0, relocate=False), maxlen=1)
    labels = tiling.paint(assignment.labels, np.arange(1, len(start) + 1, dtype=np.int32))

    labels, n_found = keep_largest(labels, count, colors, last.means[:, :3] * COMPACTNESS)
    if small.step == 1:
        return labels, n_found
    means = mean_by_label(small.rgb, labels, n_found, 1)
    labels = enlarge(labels.astype(np.min_scalar_type(n_found)), small, photo, included, threads)
    return keep_largest(labels, n_found, photo, means)


def _seeds(shape: tuple[int, ...], included: Mask | None, count: int) -> tuple[Array, Array, float]:
    """Up to about `count` included points in staggered rows, and the distance between them."""
    height, width = shape
    area = height * width if included is None else int(np.count_nonzero(included))
    count = min(count, area)
    n_points = round(count * height * width / area)
    n_rows = min(
        max(round((n_points * height / width) ** 0.5), -(-n_points // width)), height, n_points
    )
    # One line that winds through all the rows holds exactly as many points as are wanted.
    row, along = np.divmod((np.arange(n_points) + 0.5) * (n_rows / n_points), 1)
    x, y = (along * width).astype(int), ((row + 0.5) * (height / n_rows)).astype(int)
    if included is not None:
        x, y = x[included[y, x]], y[included[y, x]]
        if (
            not 0.8 * count <= len(x) <= min(1.2 * count, MAX_CLUSTERS)
        ):  # The mask is too thin for a grid.
            places = np.flatnonzero(included)[(2 * np.arange(count) + 1) * area // (2 * count)]
            y, x = np.divmod(places, width)
    return x, y, (area / count) ** 0.5
