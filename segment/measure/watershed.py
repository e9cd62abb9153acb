"""Splitting touching objects, by a watershed of the distance transform that cuts only at necks.

Pixels make the ridge of every object wobble, so a plain watershed cuts long ones into pieces. Here
two basins stay apart only if the saddle between them lies well below the lower of their peaks.
Valleys in the image's own values count as background, and so restore the necks that blur has
filled.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.filters.blur import gaussian_blur
from segment.filters.distance import distance_transform
from segment.jit.compiler import inline, kernel
from segment.measure.components import label_components, root_of
from segment.measure.valleys import find_valleys


class _Neck(NamedTuple):
    """How far a saddle must lie below a peak to part two objects."""

    pixels: float
    share: float  # Of the peak's height, on top of those
    # Round objects that touch have peaks no further apart than their radii add up to. Where peaks
    # are further apart, the object may be long, and a neck has to be up to so many times as deep.
    most_doubt: float


# A ridge in a volume has background all around it and not on just two sides, so it wobbles less.
_NECKS = {2: _Neck(0.5, 0.03, 2.25), 3: _Neck(0.25, 0.0, 1.25)}
_BLUR = 1.0  # In pixels
_OUTLINE_SHARE = 0.25  # Of the heights; the rest is the distance to the outline or a valley.
# A part that is larger than so many of the largest ball in it is a long object, such as a fibre.
# Its ridge is level, so that the least valley would cut it.
_LONG = {2: 4, 3: 8}


def split_touching(
    mask: Mask, values: Array, included: Mask | None, spacing: Sequence[float]
) -> Array:
    """Return labels that differ between the parts of a component, and are 0 outside the mask."""
    axes = [axis for axis, length in enumerate(mask.shape) if length > 1]
    if len(axes) < 2 or mask.all() or not mask.any():
        return mask
    shape, lengths = mask.shape, np.array(spacing, float)[axes]
    mask, lengths = mask.squeeze(), lengths / lengths.max()
    heights = distance_transform(mask, lengths)
    valleys = find_valleys(mask, values, included, heights, lengths)
    parts = _watershed(heights, mask, lengths)
    if valleys.any():
        parts, count = label_components(parts)
        valleys[valleys] = ~_is_long(parts[mask], count, heights[mask], lengths)[parts[valleys]]
    if valleys.any():
        heights *= _OUTLINE_SHARE
        heights += (1 - _OUTLINE_SHARE) * distance_transform(mask & ~valleys, lengths)
        parts = _watershed(heights, mask, lengths)
    return parts.reshape(shape)


def _is_long(ids: Array, count: int, heights: Array, spacing: Array) -> Mask:
    """Return which ids from 0 are elongated, given each pixel's id and distance to the outline."""
    n_axes, radii = len(spacing), np.zeros(count + 1, heights.dtype)
    np.maximum.at(radii, ids, heights)
    balls = math.pi * (n_axes + 1) / 3 * radii**n_axes
    return np.asarray(np.bincount(ids) * spacing.prod() > _LONG[n_axes] * balls)


def _watershed(heights: Array, mask: Mask, spacing: Array) -> Array:
    """Return an image in which each pixel of the mask holds the flat index of its basin's peak."""
    # The frame spares the flood any checks at the edge.
    framed = np.pad(gaussian_blur(heights, [_BLUR] * mask.ndim), 1)
    within = (slice(1, -1),) * mask.ndim
    order = _highest_first(framed.ravel(), np.flatnonzero(np.pad(mask, 1)))
    strides = np.array(framed.strides) // framed.itemsize
    peaks = np.zeros(framed.shape, np.uint32)
    _flood(framed.ravel(), order, strides, spacing, _NECKS[mask.ndim], peaks.ravel())
    return peaks[within]


def _highest_first(heights: Array, pixels: Array) -> Array:
    """Return the `pixels` by falling height: a stable `argsort`, by a faster sort of integers."""
    keys = (~heights[pixels].view(np.int32)).astype(np.int64)  # Positive floats sort as their bits.
    keys <<= 32
    keys |= pixels
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


@inline
def _squared_distance(first: int, second: int, strides: Array, spacing: Array) -> float:
    total = 0.0
    for axis in range(len(strides)):
        offset = (first // strides[axis] - second // strides[axis]) * spacing[axis]
        total += offset * offset
        first, second = first % strides[axis], second % strides[axis]
    return total


@kernel
def _flood(
    heights: Array, order: Array, strides: Array, spacing: Array, neck: _Neck, peaks: Array
) -> None:
    """Give each pixel the index of its object's peak, flooding from the top down."""
    for pixel in order:
        own, steepest = pixel, -1.0
        for side in range(2 * len(strides)):
            other = pixel + (strides[side >> 1] if side & 1 else -strides[side >> 1])
            slope = (heights[other] - heights[pixel]) / spacing[side >> 1]
            if peaks[other] and slope > steepest:
                own, steepest = other, slope
        peaks[pixel] = own
        own = root_of(peaks, own)
        for side in range(2 * len(strides)):
            other = pixel + (strides[side >> 1] if side & 1 else -strides[side >> 1])
            peak = root_of(peaks, other)
            if peak == 0 or peak == own:
                continue
            low, high = (own, peak) if heights[own] < heights[peak] else (peak, own)
            radii = heights[low] + heights[high]
            doubt = _squared_distance(low, high, strides, spacing) / (radii * radii)
            depth = neck.pixels + neck.share * heights[low]
            depth *= min(max(doubt, 1.0), neck.most_doubt)
            if heights[low] - heights[pixel] < depth:
                peaks[low] = own = high
    for pixel in order:
        peaks[pixel] = root_of(peaks, pixel)
