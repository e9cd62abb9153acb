"""Superpixels: k-means on Lab and position from a grid of centres, as in SLIC (Achanta, 2012)."""

from collections import deque

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cluster.assignment import Assignment
from segment.cluster.lloyd import lloyd
from segment.cluster.samples import Samples
from segment.cluster.tiles import Tiling
from segment.image.patches import Patches
from segment.image.sums import sum_by_label
from segment.options import MAX_CLUSTERS
from segment.regions.miniature import Miniature, enlarge

COMPACTNESS = 18.0  # The Lab distance that counts as much as one grid spacing
N_UPDATES = 5


def find_superpixels(
    photo: Array, included: Mask | None, small: Miniature, count: int, threads: int
) -> tuple[Array, int]:
    """About `count` connected superpixels at the photo's size: ids from 1, and their number."""
    colors = np.dstack(tuple(small.lab))
    x, y, spacing = _grid(colors.shape[:2], small.included, count)

    tiling = Tiling(colors.shape, small.included, threads)
    divisor = np.array([COMPACTNESS] * 3 + [spacing] * 2)
    samples = Samples(tiling.blocks(tiling.cut(colors, range(3)), (0, 1), divisor=divisor), threads)
    start = samples.to_features(np.column_stack([colors[y, x], x, y]))
    assignment = Assignment(samples, len(start))
    (last,) = deque(lloyd(assignment, start, max_iter=N_UPDATES, tol=0, relocate=False), maxlen=1)
    labels = tiling.paint(assignment.labels, np.arange(1, len(start) + 1, dtype=np.int32))

    labels, n_found = _connected(labels, count, colors, last.means[:, :3] * COMPACTNESS)
    if small.step == 1:
        return labels, n_found
    means = sum_by_label(small.rgb, labels, n_found, 1).means
    labels = enlarge(labels.astype(np.min_scalar_type(n_found)), small, photo, included, threads)
    return _connected(labels, n_found, photo, means)


def _grid(shape: tuple[int, ...], included: Mask | None, count: int) -> tuple[Array, Array, float]:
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


def _connected(labels: Array, count: int, values: Array, means: Floats) -> tuple[Array, int]:
    """Keep the `count` largest patches, give the rest to their neighbours, and number them."""
    patches = Patches(labels)
    is_included = patches.labels > 0
    largest = np.argsort(-patches.sizes * is_included, kind="stable")[:count]
    patches.sizes[largest] += labels.size  # All the others together are now smaller.
    _, owners = patches.merged(labels.size, values, means)
    is_owner = (owners == np.arange(len(owners))) & is_included
    ids = np.cumsum(is_owner)[owners] * is_included
    n_found = int(is_owner.sum())
    return patches.paint(ids.astype(np.min_scalar_type(max(n_found, 256)))), n_found
