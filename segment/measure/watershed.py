"""Splitting touching objects, by a watershed of the distance transform and merging of its basins.

The basins are found by steepest ascent. Two of them stay apart only if the saddle between them lies
well below the lower of their peaks (the dynamics of Grimaud, 1992), if two ellipses fit them better
than one, and if neither is a crumb. Valleys in the image's own values count as background, and so
restore the necks that blur has filled. Every length is a share of the objects' typical radius, so
the count does not depend on the resolution.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.filters.blur import gaussian_blur
from segment.filters.distance import distance_transform, typical_radius
from segment.jit.compiler import inline, kernel
from segment.measure.basins import Basins, Watershed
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
    return _merged_basins(heights, distances, lengths, least_radius, threads).reshape(shape)


def _merged_basins(
    heights: Array, distances: Array, spacing: Array, least_radius: float, threads: int
) -> Array:
    """Return the watershed of `heights` within the mask, which is where `distances` is over 0."""
    n_axes = heights.ndim
    steps = np.append([1.0] * (3 - n_axes), spacing)
    heights, distances = (each.reshape(-1, *each.shape[-2:]) for each in (heights, distances))
    watershed = Watershed(heights, distances, steps, threads)
    basins, widths, (pairs, levels, waists) = watershed.basins, watershed.widths, watershed.saddles

    order = _descending(waists)
    fibres = Basins(basins.parents.copy(), widths, basins.peaks.copy(), basins.moments.copy())
    _merge_shallow(pairs[order], waists[order], _WAIST, fibres)
    ball = _BALLS[n_axes] / steps.prod()
    is_long = fibres.moments[:, 0, 0] > _LONG[n_axes] * ball * widths**n_axes
    one, other = fibres.parents[pairs.T]
    levels[(one == other) & is_long[one]] = np.inf

    order = _descending(levels)
    _merge_shallow(pairs[order], levels[order], _NECKS[n_axes], basins)
    pairs, levels = basins.parents[pairs[order]], levels[order]
    is_open = pairs[:, 0] != pairs[:, 1]
    pairs, levels = pairs[is_open], levels[is_open]
    is_unsure = levels > _CLEAR_NECKS[n_axes] * basins.heights[pairs].min(axis=1)
    _merge_by_shape(pairs, is_unsure, n_axes, ball * least_radius**n_axes, steps, _MISFITS, basins)
    ids = (basins.parents + 1) * (watershed.components.labels != 0)
    return watershed.components.paint(ids.astype(np.min_scalar_type(len(ids))))


def _descending(levels: Array) -> Array:
    """Return the stable order of float32 `levels` of 0 or more, from the highest down."""
    # Such floats sort as their bits do, and sorting numbers is far faster than a stable argsort.
    keys = (~levels.view(np.uint32)).astype(np.int64) << 31 | np.arange(len(levels))
    return np.asarray(np.sort(keys) & (1 << 31) - 1)


@kernel
def _merge_shallow(pairs: Array, levels: Array, neck: _Neck, basins: Basins) -> None:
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
    basins: Basins,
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
    zz = _covariance(a, b, 1, 1) + steps[0] ** 2 / 12
    yy = _covariance(a, b, 2, 2) + steps[1] ** 2 / 12
    xx = _covariance(a, b, 3, 3) + steps[2] ** 2 / 12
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
def _join(basins: Basins, one: int, other: int) -> None:
    low, high = (one, other) if basins.heights[one] < basins.heights[other] else (other, one)
    basins.parents[low] = high
    for i in range(4):
        for j in range(i, 4):
            basins.moments[high, i, j] += basins.moments[low, i, j]


@inline
def _flatten(parents: Array) -> None:
    for node in range(len(parents)):
        parents[node] = root_of(parents, node)
