"""Intensity valleys: lines that are fainter than both sides, as between two touching objects.

Blur fills the neck between such objects, so that their outline no longer shows it. Texture has
valleys too, so only those count that are far deeper than is usual in the middle of an object.
"""

import itertools
import math

import numpy as np

from segment.arrays import Array, Mask
from segment.filters.blur import gaussian_blur
from segment.filters.channels import weighted_sum
from segment.jit.compiler import kernel
from segment.jit.parts import claim, run_parts
from segment.measure.components import holes_filled
from segment.measure.thresholds import quantile_of, sample_indices

# Lengths, as shares of the typical radius of an object
# A volume's axial resolution is poor, so its valleys are wider and need more blur.
_BLURS = {2: 0.08, 3: 0.18}
_HALF_WIDTHS = {2: 0.6, 3: 0.9}  # From a valley's floor to its sides
_MIDDLE = 0.5  # From the outline to where the middle begins

_LEAST_DEPTH = 0.06  # As a share of the contrast of the valley's sides with the background
_TEXTURE_MARGIN = 2.0  # Times the upper quartile of the depths in the middles, on top of that
_FAINTEST_SIDE = 0.3  # As a share of the objects' mean contrast


def find_valleys(
    mask: Mask,
    values: Array,
    included: Mask | None,
    distances: Array,
    radius: float,
    spacing: Array,
    threads: int,
) -> Mask | None:
    """Return the pixels of the mask that lie between two objects, or None if none do.

    `values` is the (..., channels) image, and `distances` is the distance transform of the mask.
    """
    sampled = sample_indices(mask.size, min(max(mask.size >> 4, 1 << 14), 1 << 17))
    contrast = _contrast_with_background(values, mask, included, sampled)
    if contrast is None:
        return None
    contrast = gaussian_blur(
        contrast, np.maximum(_BLURS[mask.ndim] * radius / spacing, 0.8), threads
    )
    planes = contrast.reshape(-1, *mask.shape[-2:])
    offsets = _offsets(np.maximum(_HALF_WIDTHS[mask.ndim] * radius / spacing, 1))
    depths = np.empty_like(planes)
    run_parts(_measure_depths, mask.size // mask.shape[-1], threads, planes, offsets, depths)

    is_middle = distances.ravel()[sampled] >= _MIDDLE * radius
    texture = max(quantile_of(np.sort(depths.ravel()[sampled[is_middle]]), 0.75), 0)
    cores = depths.reshape(mask.shape) < _LEAST_DEPTH + _TEXTURE_MARGIN * texture
    cores &= mask
    # A valley that does not reach the outline is a mark on one object, such as a nucleolus.
    valleys = mask & ~holes_filled(cores)
    return valleys if valleys.any() else None


def _contrast_with_background(
    values: Array, mask: Mask, included: Mask | None, sampled: Array
) -> Array | None:
    """Return the image as one channel whose mean is 0 outside the mask, and 1 inside it.

    So objects are high whether they are light, dark or coloured. The means are those of the
    `sampled` pixels. If there is no contrast, or none within the mask, return None.
    """
    rows = values.reshape(mask.size, -1)
    if included is not None:
        sampled = sampled[included.ravel()[sampled]]
    is_inside = mask.ravel()[sampled]
    inside, outside = (rows.take(sampled[side], axis=0).T for side in (is_inside, ~is_inside))
    if not (inside.size and outside.size):
        return None
    background = np.ascontiguousarray(outside).mean(axis=1, dtype=np.float64)
    line = np.ascontiguousarray(inside).mean(axis=1, dtype=np.float64) - background
    length = math.hypot(*line)
    if not length or np.ptp(line / length @ inside) < _LEAST_DEPTH * length:
        return None
    return weighted_sum(values, background, line / length / length, included, 0.0).reshape(
        mask.shape
    )


def _offsets(half_width: Array) -> Array:
    """Return (n, 3) offsets of `half_width` along each axis and each diagonal, one way only."""
    n_axes = len(half_width)
    ways = [way for way in itertools.product((-1, 0, 1), repeat=n_axes) if way > (0,) * n_axes]
    offsets = np.zeros((len(ways), 3), np.int64)
    offsets[:, -n_axes:] = np.rint(half_width * ways / np.linalg.norm(ways, axis=1, keepdims=True))
    return offsets


@kernel
def _measure_depths(queue: Array, contrast: Array, offsets: Array, depths: Array) -> None:
    """Fill `depths` with how far each pixel is below the lower of two opposite sides.

    It is a share of that side's contrast, in the direction in which the side is highest.
    """
    depth, height, width = contrast.shape
    for row in claim(queue):
        z, y = divmod(row, height)
        sides = depths[z, y]
        for x in range(width):
            sides[x] = 0
        for n in range(len(offsets)):
            deep, down, across = offsets[n, 0], offsets[n, 1], offsets[n, 2]
            near = contrast[min(max(z + deep, 0), depth - 1), min(max(y + down, 0), height - 1)]
            far = contrast[min(max(z - deep, 0), depth - 1), min(max(y - down, 0), height - 1)]
            margin = min(abs(across), width)
            for first in range(width - 2 * margin):
                at = np.uint64(first + margin)
                ahead, behind = first + margin + across, first + margin - across
                sides[at] = max(sides[at], min(near[np.uint64(ahead)], far[np.uint64(behind)]))
            for step in range(margin):  # The pixels at the edge repeat beyond it.
                for x in step, width - 1 - step:
                    ahead = min(max(x + across, 0), width - 1)
                    behind = min(max(x - across, 0), width - 1)
                    sides[x] = max(sides[x], min(near[ahead], far[behind]))
        for x in range(width):
            sides[x] = (sides[x] - contrast[z, y, x]) / max(sides[x], np.float32(_FAINTEST_SIDE))
