"""Splitting touching objects, by a watershed of the distance transform and merging of its basins.

The basins are found by steepest ascent. Two of them stay apart only if the saddle between them lies
well below the lower of their peaks (the dynamics of Grimaud, 1992), if two ellipses fit them better
than one, and if neither is a crumb. Valleys in the image's own values count as background, and so
restore the necks that blur has filled. Every length is a share of the objects' typical radius, so
the count does not depend on the resolution.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.filters.blur import gaussian_blur
from segment.filters.distance import distance_transform, typical_radius
from segment.jit.compiler import inline, kernel
from segment.measure.components import root_of
from segment.measure.valleys import find_valleys

_BLUR = 0.1  # Of the distances, as a share of the typical radius
_OUTLINE_SHARE = 0.3  # Of the heights; the rest is the distance to the outline or a valley.
_CRUMB = 0.25  # The least size of a part, as a share of the typical ball
_MISFITS = -0.2, -0.1, -0.05, 0.0  # How much worse one ellipse may fit, in each round of merging
# A saddle under this share of the lower peak parts objects of any shape.
_CLEAR_NECKS = {2: 0.7, 3: 0.9}
_BALLS = {2: math.pi, 3: 4 / 3 * math.pi}  # The size of a ball of radius 1
# A part that is larger than so many of the largest ball in it is a long object, such as a fibre.
# Its ridge is level, so that the least valley would cut it.
_LONG = {2: 4.0, 3: 8.0}

# The steps to the 13 neighbours that come earlier: through sides, then corners within the plane
_EARLIER = tuple(
    sorted(
        (step for step in itertools.product((-1, 0, 1), repeat=3) if step < (0, 0, 0)),
        key=lambda step: (step.count(0) < 2, -step[0]),
    )
)


class _Neck(NamedTuple):
    """How far a saddle must lie below a peak to part two objects."""

    pixels: float
    share: float  # Of the peak's height, on top of those
    # Round objects that touch have peaks no further apart than their radii add up to. Where peaks
    # are further apart, the object may be long, and a neck has to be up to so many times as deep.
    most_doubt: float


# A ridge in a volume has background all around it and not on just two sides, so it wobbles less.
_NECKS = {2: _Neck(0.15, 0.04, 2.25), 3: _Neck(0.25, 0.0, 1.25)}
_WAIST = _Neck(1.0, 0.15, 1.0)  # The same for a fibre, on the distances as they are


class _Basins(NamedTuple):
    """A forest of basins, numbered from 1. The rows of a root describe its whole tree."""

    parents: Array
    heights: Floats  # Of the peak
    peaks: Floats  # (n, 3): where that is
    moments: Floats  # (n, 4, 4): the sums of the products of 1, z, y and x, in the upper triangle


class _Saddles(NamedTuple):
    """The pairs of pixels that touch across a border between basins."""

    basins: Array  # (n, 2)
    heights: Array  # Of the lower of the two
    distances: Array  # From that to the outline


def split_touching(
    mask: Mask,
    values: Array,
    included: Mask | None,
    spacing: Sequence[float],
    radius: float | None = None,
    least_radius: float = 0.0,
    threads: int = 1,
) -> Array:
    """Return labels that differ between the parts of a component, and are 0 outside the mask.

    `values` is the (*mask.shape, channels) image. `radius` is that of a typical object, in the
    unit of the `spacing`, and is measured on the mask if it is not given. No part is cut off that
    is smaller than a ball of `least_radius`.
    """
    axes = [axis for axis, length in enumerate(mask.shape) if length > 1]
    if len(axes) < 2 or mask.all() or not mask.any():
        return mask
    shape, lengths = mask.shape, np.array(spacing, float)[axes]
    pixel = lengths.max()
    mask, lengths = mask.squeeze(), lengths / pixel
    distances = distance_transform(mask, lengths, threads)
    radius = typical_radius(distances) if radius is None else radius / pixel

    heights = distances
    valleys = find_valleys(mask, values, included, distances, radius, lengths, threads)
    if valleys is not None:
        heights = distance_transform(mask & ~valleys, lengths, threads)
        heights *= (1 - _OUTLINE_SHARE) / _OUTLINE_SHARE
        heights += distances
        heights *= _OUTLINE_SHARE
    sigmas = np.maximum(_BLUR * radius / lengths, 1)
    heights = gaussian_blur(heights, sigmas, threads)
    least_radius = least_radius / pixel or radius * _CRUMB ** (1 / mask.ndim)
    return _merged_basins(heights, distances, lengths, least_radius).reshape(shape)


def _merged_basins(heights: Array, distances: Array, spacing: Array, least_radius: float) -> Array:
    """Return the watershed of `heights` within the mask, which is where `distances` is over 0."""
    n_axes = heights.ndim
    steps = np.append([1.0] * (3 - n_axes), spacing)
    heights, distances = (each.reshape(-1, *each.shape[-2:]) for each in (heights, distances))
    labels = np.zeros(heights.shape, np.uint32)
    count = _ascend(heights, distances, 1 / steps, labels.reshape(-1)) + 1
    basins = _Basins(np.arange(count), *(np.zeros((count, *each)) for each in ((), (3,), (4, 4))))
    widths = np.zeros(count)
    _describe(labels, heights, distances, steps, basins, widths)
    pairs, levels, waists = _saddles_of(labels, heights, distances, count)

    order = np.argsort(-waists, kind="stable")
    fibres = _Basins(basins.parents.copy(), widths, basins.peaks.copy(), basins.moments.copy())
    _merge_shallow(pairs[order], waists[order], _WAIST, fibres)
    ball = _BALLS[n_axes] / steps.prod()
    is_long = fibres.moments[:, 0, 0] > _LONG[n_axes] * ball * widths**n_axes
    one, other = fibres.parents[pairs.T]
    levels[(one == other) & is_long[one]] = np.inf

    order = np.argsort(-levels, kind="stable")
    _merge_shallow(pairs[order], levels[order], _NECKS[n_axes], basins)
    pairs, levels = basins.parents[pairs[order]], levels[order]
    is_open = pairs[:, 0] != pairs[:, 1]
    pairs, levels = pairs[is_open], levels[is_open]
    is_unsure = levels > _CLEAR_NECKS[n_axes] * basins.heights[pairs].min(axis=1)
    _merge_by_shape(pairs, is_unsure, n_axes, ball * least_radius**n_axes, steps, _MISFITS, basins)
    return np.asarray(basins.parents.astype(np.min_scalar_type(count))[labels])


def _saddles_of(labels: Array, heights: Array, distances: Array, n_basins: int) -> _Saddles:
    """Return the saddles between the basins in `labels`."""
    room = 64 * n_basins  # A guess, which is put right if it was too low
    for _ in range(2):
        saddles = _Saddles(np.empty((room, 2), np.uint32), *np.empty((2, room), np.float32))
        if (count := _list_saddles(labels, heights, distances, saddles)) <= room:
            break
        room = count
    return _Saddles(*(column[:count] for column in saddles))


@kernel
def _ascend(heights: Array, distances: Array, slopes: Floats, labels: Array) -> int:
    """Fill the flat `labels` with each pixel's basin, from 1, and return how many there are."""
    depth, height, width = heights.shape
    pixel = 0
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                if distances[z, y, x]:
                    labels[pixel] = 1 + pixel + _way_up(heights, distances, slopes, z, y, x)
                pixel += 1
    # Each pixel now points uphill. A pointer becomes a basin's number plus the image's size.
    size, count = len(labels), 0
    for pixel in range(size):
        top = pixel
        while 0 < labels[top] <= size and labels[top] != top + 1:
            top = int(np.int64(labels[top])) - 1
        if labels[top] == top + 1:
            count += 1
            labels[top] = size + count
        at = pixel
        while at != top:
            labels[at], at = labels[top], int(np.int64(labels[at])) - 1
    for pixel in range(size):
        labels[pixel] = labels[pixel] - size if labels[pixel] else 0
    return count


@inline
def _way_up(heights: Array, distances: Array, slopes: Floats, z: int, y: int, x: int) -> int:
    """Return the flat offset of the steepest neighbour uphill, or 0 at a peak.

    On a plateau the way leads backwards, so that no path is a loop.
    """
    depth, height, width = heights.shape
    best, steepest = 0, 0.0
    for axis, way in (0, -1), (1, -1), (2, -1), (2, 1), (1, 1), (0, 1):
        w, v, u = z + way * (axis == 0), y + way * (axis == 1), x + way * (axis == 2)
        if 0 <= w < depth and 0 <= v < height and 0 <= u < width:
            at = np.uint64(w), np.uint64(v), np.uint64(u)
            slope = (heights[at] - heights[z, y, x]) * slopes[axis]
            if distances[at] and (slope > steepest or (slope == steepest and way < 0)):
                best, steepest = ((w - z) * height + v - y) * width + u - x, slope
    return best


@kernel
def _describe(
    labels: Array, heights: Array, distances: Array, steps: Floats, basins: _Basins, widths: Floats
) -> None:
    """Fill in the basins' peaks and moments, and in `widths` their largest distances."""
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                own = labels[z, y, x]
                if not own:
                    continue
                place = 1.0, z * steps[0], y * steps[1], x * steps[2]
                for i in range(4):
                    for j in range(i, 4):
                        basins.moments[own, i, j] += place[i] * place[j]
                widths[own] = max(widths[own], distances[z, y, x])
                if heights[z, y, x] > basins.heights[own]:
                    basins.heights[own] = heights[z, y, x]
                    for axis in range(3):
                        basins.peaks[own, axis] = place[axis + 1]


@kernel
def _list_saddles(labels: Array, heights: Array, distances: Array, saddles: _Saddles) -> int:
    """Fill in as many saddles as there is room for, and return how many there are.

    Pixels touch through their sides, and on the outline through their corners too.
    """
    depth, height, width = labels.shape
    count = 0
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                own = labels[z, y, x]
                if not own:
                    continue
                n_steps = 3 if distances[z, y, x] > 1 else 5 if depth == 1 else len(_EARLIER)
                for step in range(n_steps):
                    w, v, u = z + _EARLIER[step][0], y + _EARLIER[step][1], x + _EARLIER[step][2]
                    if w < 0 or not (0 <= v < height and 0 <= u < width):
                        continue
                    at = np.uint64(w), np.uint64(v), np.uint64(u)
                    if labels[at] and labels[at] != own:
                        if count < len(saddles.heights):
                            saddles.basins[count, 0], saddles.basins[count, 1] = own, labels[at]
                            saddles.heights[count] = min(heights[at], heights[z, y, x])
                            saddles.distances[count] = min(distances[at], distances[z, y, x])
                        count += 1
    return count


@kernel
def _merge_shallow(pairs: Array, levels: Array, neck: _Neck, basins: _Basins) -> None:
    """Merge the basins whose neck is too shallow, given their saddles from the highest down."""
    for saddle in range(len(pairs)):
        one = root_of(basins.parents, pairs[saddle, 0])
        other = root_of(basins.parents, pairs[saddle, 1])
        if one == other:
            continue
        squared_distance = 0.0
        for axis in range(3):
            squared_distance += (basins.peaks[one, axis] - basins.peaks[other, axis]) ** 2
        doubt = squared_distance / (basins.heights[one] + basins.heights[other]) ** 2
        lower = min(basins.heights[one], basins.heights[other])
        depth = (neck.pixels + neck.share * lower) * min(max(doubt, 1.0), neck.most_doubt)
        if lower - levels[saddle] < depth:
            _join(basins, one, other)
    _flatten(basins.parents)


@kernel
def _merge_by_shape(
    pairs: Array,
    is_unsure: Mask,
    n_axes: int,
    least_size: float,
    steps: Floats,
    misfits: tuple[float, ...],
    basins: _Basins,
) -> None:
    """Merge the basins that one ellipse fits as well as two, best first, and then the crumbs."""
    for turn in range(len(misfits) + 1):
        for pair in range(len(pairs)):
            one = root_of(basins.parents, pairs[pair, 0])
            other = root_of(basins.parents, pairs[pair, 1])
            if one == other or (turn < len(misfits) and not is_unsure[pair]):
                continue
            a, b = basins.moments[one], basins.moments[other]
            if turn < len(misfits):
                apart = _ellipse(a, a, n_axes, steps) + _ellipse(b, b, n_axes, steps)
                excess = (_ellipse(a, b, n_axes, steps) - apart) / (a[0, 0] + b[0, 0])
                is_one = excess < misfits[turn]
            else:
                is_one = min(a[0, 0], b[0, 0]) < least_size
            if is_one:
                _join(basins, one, other)
    _flatten(basins.parents)


@inline
def _ellipse(a: Floats, b: Floats, n_axes: int, steps: Floats) -> float:
    """Return the size, in pixels, of the ellipse or ellipsoid with the moments of two parts."""
    zz, yy, xx = (
        _covariance(a, b, 1, 1) + steps[0] ** 2 / 12,
        _covariance(a, b, 2, 2) + steps[1] ** 2 / 12,
        _covariance(a, b, 3, 3) + steps[2] ** 2 / 12,
    )
    zy, zx, yx = _covariance(a, b, 1, 2), _covariance(a, b, 1, 3), _covariance(a, b, 2, 3)
    size = 4 * math.pi * math.sqrt(max(yy * xx - yx * yx, 0))
    if n_axes == 3:
        determinant = zz * yy * xx + 2 * zy * yx * zx - zz * yx**2 - yy * zx**2 - xx * zy**2
        size = 4 / 3 * math.pi * math.sqrt(125 * max(determinant, 0))
    return float(size / (steps[0] * steps[1] * steps[2]))


@inline
def _covariance(a: Floats, b: Floats, i: int, j: int) -> float:
    size = a[0, 0] + b[0, 0]
    return float((a[i, j] + b[i, j] - (a[0, i] + b[0, i]) * (a[0, j] + b[0, j]) / size) / size)


@inline
def _join(basins: _Basins, one: int, other: int) -> None:
    low, high = (one, other) if basins.heights[one] < basins.heights[other] else (other, one)
    basins.parents[low] = high
    for i in range(4):
        for j in range(i, 4):
            basins.moments[high, i, j] += basins.moments[low, i, j]


@inline
def _flatten(parents: Array) -> None:
    for node in range(len(parents)):
        parents[node] = root_of(parents, node)
