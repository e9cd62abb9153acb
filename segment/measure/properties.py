"""Region properties of a label image: area, centroid, mean, maximum, bounding box and moments."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.image.grid import Grid
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_MAX_PARTS = 16
_PIXELS_PER_PART = 1 << 17
_COPIES = 4  # Of the sums, so that neighbours with one label need not wait for each other's add
_COUNT, _X, _Y, _Z, _VALUES = range(5)


class Sums(NamedTuple):
    """The pixel count, and the sums of positions and of values, with a row for each id from 1."""

    counts: Array
    positions: Floats  # (ids, coordinates), in the whole image
    values: Floats  # (ids, channels)

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        """Return the sums of a whole image, given those of its parts."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.sum(column, axis=0) for column in zip(*parts, strict=True)))

    @property
    def centroids(self) -> Floats:
        """Return the (ids, coordinates) mean positions, which are NaN for an id with no pixels."""
        return self._averaged(self.positions)

    @property
    def means(self) -> Floats:
        """Return the (ids, channels) mean values, which are NaN for an id with no pixels."""
        return self._averaged(self.values)

    def _averaged(self, sums: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return sums / self.counts[:, None]


def sum_by_label(values: Array, labels: Array, grid: Grid, n_ids: int, threads: int) -> Sums:
    """Return the sums over each id from 1 of the (..., channels) `values`, which lie on `grid`."""
    n_parts = max(1, min(_MAX_PARTS, labels.size // max(_PIXELS_PER_PART, 64 * n_ids)))
    sums = np.zeros((n_parts, _COPIES, n_ids + 1, _VALUES + values.shape[-1]))
    rows = frozen(labels).reshape(-1, grid.shape[-1])
    image = frozen(values).reshape(*rows.shape, -1)
    run_parts(_sum, n_parts, threads, image, rows, grid.shape[-2], grid.depth, sums)
    # Id 0 is left out first, because excluded pixels may hold NaN or infinity.
    table = sums[:, :, 1:].sum(axis=(0, 1))
    offsets = grid.offsets(grid.coordinates)
    positions = table[:, _X : _X + len(offsets)] + table[:, _COUNT, None] * offsets
    return Sums(table[:, _COUNT].astype(np.int64), positions, table[:, _VALUES:])


def mean_by_label(values: Array, labels: Array, n_ids: int, threads: int) -> Floats:
    """Return the (n_ids, channels) mean of the (..., channels) `values` for each id from 1."""
    rows = labels.reshape(-1, labels.shape[-1])
    return sum_by_label(values, rows, Grid.of(rows.shape), n_ids, threads).means


@kernel
def _sum(queue: Array, values: Array, labels: Array, height: int, depth: int, sums: Floats) -> None:
    """Add each part's rows to its own table in `sums`, so that threads change no rounding."""
    n_rows, width, n_channels = values.shape
    for part in claim(queue):
        copies = sums[np.uint64(part)]
        for number in range(part * n_rows // len(sums), (part + 1) * n_rows // len(sums)):
            row, y, z = np.uint64(number), number % height, number // height % depth
            for x in range(width):
                own = copies[x & (_COPIES - 1), labels[row, x]]
                own[_COUNT] += 1
                own[_X] += x
                own[_Y] += y
                if z:
                    own[_Z] += z
                if n_channels == 3:  # A constant count lets the usual case be unrolled.
                    for channel in range(3):
                        own[_VALUES + channel] += values[row, x, channel]
                else:
                    for channel in range(n_channels):
                        own[_VALUES + channel] += values[row, x, channel]


def max_by_label(values: Array, runs: Array, n_ids: int) -> Array:
    """Return the (n_ids, channels) maxima of the (..., channels) `values` over `object_runs`."""
    rows = frozen(values).reshape(-1, *values.shape[-2:])
    maxima = np.empty((n_ids, values.shape[-1]), values.dtype)
    _find_maxima(rows, runs, maxima)
    return maxima


@kernel
def _find_maxima(values: Array, runs: Array, maxima: Array) -> None:
    for run in range(len(runs)):
        label, row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        is_first = run == 0 or runs[run - 1, 0] != label
        for channel in range(values.shape[2]):
            most = values[row, start, channel] if is_first else maxima[label - 1, channel]
            for x in range(start, stop):
                most = max(most, values[row, np.uint64(x), channel])
            maxima[label - 1, channel] = most


class Shapes(NamedTuple):
    """The extent and shape of regions, with a row for each id from 1. Coordinates run x, y, z."""

    times: Array
    lows: Array  # The corners of the bounding box
    highs: Array  # One past the last pixel
    covariances: Floats  # Of the pixels' positions, in the units of the spacing


class _RawMoments(NamedTuple):
    """The bounding box and raw moments of each id from 0, while they are being summed."""

    origins: Array  # Each id's first pixel. Measuring from it avoids catastrophic cancellation.
    lows: Array
    highs: Array
    moments: Floats  # The sums of the products of 1, x, y and z, in the upper triangle


def measure_shapes(runs: Array, shape: Sequence[int], n_ids: int, bases: Floats) -> Shapes:
    """Return the shapes of the ids, from the `object_runs` of labels of this `shape`.

    Each id must have pixels at just one time. The (n_ids, d, d) `bases` take each id's steps in
    pixels to real lengths, as `Grid.bases` gives them.
    """
    n = bases.shape[-1]
    origins, lows, highs = np.zeros((3, n_ids + 1, 3), np.int64)
    totals = _RawMoments(origins, lows, highs, np.zeros((n_ids + 1, 4, 4)))
    _add_runs(runs, shape[-2], totals)
    depth = shape[-3] if n == 3 else 1
    times = lows[:, 2] // depth
    lows[:, 2] -= times * depth
    highs[:, 2] -= times * depth

    moments = totals.moments[1:, : n + 1, : n + 1]
    moments = (moments + np.triu(moments, 1).mT) / moments[:, :1, :1]
    covariances = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    covariances = bases @ covariances @ bases.mT
    return Shapes(times[1:], lows[1:, :n], highs[1:, :n], covariances)


@kernel
def _add_runs(runs: Array, height: int, totals: _RawMoments) -> None:
    """Add every run to the totals of its label."""
    for run in range(len(runs)):
        row, start = runs[run, 1], runs[run, 2]
        _add_run(totals, runs[run, 0], (start, row % height, row // height), runs[run, 3] - start)


@inline
def _add_run(totals: _RawMoments, label: int, first: tuple[int, int, int], length: int) -> None:
    """Add a run of `length` pixels, which starts at the x, y and z of `first`."""
    origin, moments = totals.origins[label], totals.moments[label]
    low, high = totals.lows[label], totals.highs[label]
    for axis in range(3):
        if moments[0, 0] == 0:
            origin[axis] = low[axis] = first[axis]
        low[axis] = min(low[axis], first[axis])
        high[axis] = max(high[axis], first[axis] + (length if axis == 0 else 1))
    x = first[0] - origin[0] + (length - 1) / 2
    middle = (1.0, x, float(first[1] - origin[1]), float(first[2] - origin[2]))
    for i in range(4):
        for j in range(i, 4):
            moments[i, j] += length * middle[i] * middle[j]
    moments[1, 1] += length * (length * length - 1.0) / 12  # The run's own second moment
