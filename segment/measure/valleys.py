"""Intensity valleys: lines that are fainter than both sides, as between two touching objects.

Blur fills the neck between such objects, so that their outline no longer shows it. Texture has
valleys too, so only those count that are far deeper than is usual in the middle of an object.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from segment.arrays import Array, Mask, strips
from segment.filters.blur import gaussian_blur
from segment.measure.components import holes_filled
from segment.measure.properties import mean_by_label

# Lengths, as shares of the typical radius of an object
_BLUR = 0.1
_HALF_WIDTH = 0.5  # From a valley's floor to its sides
_MIDDLE = 0.6  # From the outline to where the middle begins

_LEAST_DEPTH = 0.04  # As a share of the objects' contrast with the background
_TEXTURE_MARGIN = 2.0  # Times the upper quartile of the depths in the middles


def find_valleys(
    mask: Mask, values: Array, included: Mask | None, distances: Array, spacing: Array
) -> Mask:
    """Return the pixels of the mask that lie between two objects.

    `values` is the (..., channels) image, and `distances` is the distance transform of the mask.
    """
    contrast = _contrast_with_background(values, mask, included)
    if contrast is None or np.ptp(contrast[mask]) < _LEAST_DEPTH:  # As in a binary image
        return np.zeros_like(mask)
    radius = (mask.ndim + 1) * distances[mask].mean(dtype=float)  # Exact for a ball
    contrast = gaussian_blur(contrast, _BLUR * radius / spacing)
    # The limit keeps the frame around the image small where one object fills it.
    half_width = np.minimum(_HALF_WIDTH * radius / spacing, np.array(mask.shape) / 4)
    depths = _depths(contrast, np.maximum(np.rint(half_width), 1))
    texture = np.quantile(depths[distances >= min(_MIDDLE * radius, distances.max())], 0.75)
    cores = mask & (depths < max(_LEAST_DEPTH, _TEXTURE_MARGIN * texture))
    # A valley that does not half_width the outline is a mark on one object, such as a nucleolus.
    return mask & ~holes_filled(cores)


def _contrast_with_background(values: Array, mask: Mask, included: Mask | None) -> Array | None:
    """Return the image as one channel whose mean is 0 outside the mask, and 1 inside it.

    So objects are high whether they are light, dark or coloured. If there is no contrast, return
    None.
    """
    sides = mask + np.uint8(1)
    if included is not None:
        sides *= included.reshape(mask.shape)
    background, foreground = mean_by_label(values, sides, 2, 1)
    distance = math.dist(foreground, background)
    if not distance > 0:  # It is NaN if all the background is excluded.
        return None
    weights = (foreground - background) / distance / distance
    rows, contrast = values.reshape(mask.size, -1), np.empty(mask.size, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # Excluded pixels may hold anything.
        for part in strips(*rows.shape):
            contrast[part] = rows[part] @ weights - background @ weights
    contrast[sides.ravel() == 0] = 0
    return contrast.reshape(mask.shape)


def _depths(contrast: Array, half_width: Array) -> Array:
    """Return how far the lower of two opposite sides is above each pixel, in the best direction."""
    margins = half_width.astype(int)
    framed = np.pad(contrast, margins[:, None].repeat(2, axis=1), "edge")

    def moved(offset: Array) -> Array:
        starts = margins + offset
        return framed[tuple(map(slice, starts, starts + contrast.shape))]

    depths = np.full_like(contrast, -np.inf)
    for offset in _offsets(half_width):
        near, far = moved(offset), moved(-offset)
        for part in strips(len(depths), depths[0].size):
            np.maximum(depths[part], np.minimum(near[part], far[part]), out=depths[part])
    depths -= contrast
    np.divide(depths, contrast, out=depths, where=contrast > 1)  # Brighter objects vary more.
    return depths


def _offsets(half_width: Array) -> Iterator[Array]:
    """Yield an offset of `half_width` along each axis and each diagonal, in one direction only."""
    for steps in itertools.product((-1, 0, 1), repeat=len(half_width)):
        if steps > (0,) * len(half_width):
            yield np.rint(half_width * steps / math.hypot(*steps)).astype(int)
