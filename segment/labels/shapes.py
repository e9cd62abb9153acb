"""The box, axes and perimeter of each label, from one pass over its runs of pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import inline, kernel

_DIRECTIONS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1)])  # x and y of a step, by rising angle


class Shapes(NamedTuple):
    """A row for each id from 1. Coordinates run x, y, z."""

    times: Array
    lows: Array
    highs: Array  # One past the last pixel
    covariances: Floats  # Of the pixels' positions, in the units of the spacing
    perimeters: Floats | None  # Of a flat image only


class _Tallies(NamedTuple):
    anchors: Array  # Each id's first pixel. Positions are measured from it, so no digits cancel.
    lows: Array
    highs: Array
    moments: Floats  # The sums of the products of 1, x, y and z, in the upper triangle


def measure_shapes(labels: Array, n_ids: int, spacing: Sequence[float]) -> Shapes:
    """`labels` has a first axis of time, and each id has pixels at just one time.

    `spacing` is for the other axes, in array order.
    """
    n, lengths = len(spacing), np.array(spacing[::-1], float)
    anchors, lows, highs = np.zeros((3, n_ids + 1, 3), np.int64)
    tallies = _Tallies(anchors, lows, highs, np.zeros((n_ids + 1, 4, 4)))
    planes = frozen(labels).reshape(-1, *labels.shape[-2:])
    _tally(planes, tallies)
    depth = len(planes) // len(labels)
    times = lows[:, 2] // depth
    lows[:, 2] -= times * depth
    highs[:, 2] -= times * depth

    moments = tallies.moments[1:, : n + 1, : n + 1]
    moments = (moments + np.triu(moments, 1).mT) / moments[:, :1, :1]
    covariances = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    covariances *= np.outer(lengths, lengths)
    perimeters = _perimeters(planes, n_ids, lengths) if n == 2 else None
    return Shapes(times[1:], lows[1:, :n], highs[1:, :n], covariances, perimeters)


def _perimeters(planes: Array, n_ids: int, lengths: Floats) -> Floats:
    """Crofton's formula: how often lines in four directions enter a shape gives its perimeter."""
    entries = np.zeros((n_ids + 1, len(_DIRECTIONS)), np.int64)
    for plane in planes:
        _count_entries(plane, entries)
    x, y = (_DIRECTIONS * lengths).T
    gaps = np.diff(np.arctan2(y, x), append=math.pi)
    line_spacings = lengths.prod() / np.hypot(x, y)
    return np.asarray(entries[1:] @ (line_spacings * (gaps + np.roll(gaps, 1)) / 2))


@kernel
def _count_entries(labels: Array, entries: Array) -> None:
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            label = labels[y, x]
            if label:
                own = entries[label]
                own[0] += x == 0 or labels[y, x - 1] != label
                own[1] += x == 0 or y == 0 or labels[y - 1, x - 1] != label
                own[2] += y == 0 or labels[y - 1, x] != label
                own[3] += x == width - 1 or y == 0 or labels[y - 1, x + 1] != label


@kernel
def _tally(labels: Array, tallies: _Tallies) -> None:
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            row, start = labels[z, y], 0
            for x in range(1, width + 1):
                if x == width or row[x] != row[x - 1]:
                    if row[start]:
                        _add_run(tallies, row[start], (start, y, z), x - start)
                    start = x


@inline
def _add_run(tallies: _Tallies, label: int, first: tuple[int, int, int], length: int) -> None:
    anchor, moments = tallies.anchors[label], tallies.moments[label]
    low, high = tallies.lows[label], tallies.highs[label]
    for axis in range(3):
        if moments[0, 0] == 0:
            anchor[axis] = low[axis] = first[axis]
        low[axis] = min(low[axis], first[axis])
        high[axis] = max(high[axis], first[axis] + (length if axis == 0 else 1))
    x = first[0] - anchor[0] + (length - 1) / 2
    middle = (1.0, x, float(first[1] - anchor[1]), float(first[2] - anchor[2]))
    for i in range(4):
        for j in range(i, 4):
            moments[i, j] += length * middle[i] * middle[j]
    moments[1, 1] += length * (length * length - 1.0) / 12  # The run's spread about its middle
