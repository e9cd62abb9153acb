"""Valleys: where a selection is fainter than on both sides, as it is between two things that touch.

Blur fills the neck between such things, so that their outline no longer shows it. Texture has
valleys too, so only those count that are far deeper than what is usual in the middle of a thing.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from segment.arrays import Array, Mask, strips
from segment.filters.blur import gaussian_blur
from segment.measure.components import holes_filled
from segment.measure.properties import mean_by_label

# Lengths, as shares of the typical radius of a thing
_BLUR = 0.1
_REACH = 0.5  # From a valley's floor to its sides
_MIDDLE = 0.6  # From the outline to where the middle begins

_LEAST_DEPTH = 0.04  # As a share of the things' contrast with the ground
_TEXTURE_MARGIN = 2.0  # Times the upper quartile of the depths in the middles


def find_valleys(
    mask: Mask, values: Array, included: Mask | None, distances: Array, spacing: Array
) -> Mask:
    """The pixels of the mask that lie between two things. `distances` are to its outline."""
    contrast = _contrast_with_ground(values, mask, included)
    if contrast is None or np.ptp(contrast[mask]) < _LEAST_DEPTH:  # As in a binary image
        return np.zeros_like(mask)
    radius = (mask.ndim + 1) * distances[mask].mean(dtype=float)  # Exact for a ball
    contrast = gaussian_blur(contrast, _BLUR * radius / spacing)
    # The limit keeps the frame around the image small where one thing fills it.
    reach = np.minimum(_REACH * radius / spacing, np.array(mask.shape) / 4)
    depths = _depths(contrast, np.maximum(np.rint(reach), 1))
    texture = np.quantile(depths[distances >= min(_MIDDLE * radius, distances.max())], 0.75)
    cores = mask & (depths < max(_LEAST_DEPTH, _TEXTURE_MARGIN * texture))
    # A valley that does not reach the outline is a mark on one thing, such as a nucleolus.
    return mask & ~holes_filled(cores)


def _contrast_with_ground(values: Array, mask: Mask, included: Mask | None) -> Array | None:
    """One number for each pixel's channels: on average 0 outside the mask, and 1 inside it.

    So things are high whether they are light, dark or coloured. None if there is no contrast.
    """
    sides = mask + np.uint8(1)
    if included is not None:
        sides *= included.reshape(mask.shape)
    ground, thing = mean_by_label(values, sides, 2, 1)
    distance = math.dist(thing, ground)
    if not distance > 0:  # It is NaN if all the ground is excluded.
        return None
    weights = (thing - ground) / distance / distance
    rows, contrast = values.reshape(mask.size, -1), np.empty(mask.size, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # Excluded pixels may hold anything.
        for part in strips(*rows.shape):
            contrast[part] = rows[part] @ weights - ground @ weights
    contrast[sides.ravel() == 0] = 0
    return contrast.reshape(mask.shape)


def _depths(contrast: Array, reach: Array) -> Array:
    """How far the lower of two opposite sides is above each pixel, in the best direction."""
    margins = reach.astype(int)
    framed = np.pad(contrast, margins[:, None].repeat(2, axis=1), "edge")

    def moved(offset: Array) -> Array:
        starts = margins + offset
        return framed[tuple(map(slice, starts, starts + contrast.shape))]

    depths = np.full_like(contrast, -np.inf)
    for offset in _offsets(reach):
        near, far = moved(offset), moved(-offset)
        for part in strips(len(depths), depths[0].size):
            np.maximum(depths[part], np.minimum(near[part], far[part]), out=depths[part])
    depths -= contrast
    np.divide(depths, contrast, out=depths, where=contrast > 1)  # Brighter things vary more.
    return depths


def _offsets(reach: Array) -> Iterator[Array]:
    """One way along each axis and each diagonal."""
    for steps in itertools.product((-1, 0, 1), repeat=len(reach)):
        if steps > (0,) * len(reach):
            yield np.rint(reach * steps / math.hypot(*steps)).astype(int)
