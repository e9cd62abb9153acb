"""Where the shapes of an image with soft transparency end."""

import numpy as np

from segment.arrays import Array, Mask
from segment.filters.morphology import dilation, erosion
from segment.measure.components import label_components

_PLATEAU_RADIUS = 2


def half_covered(alpha: Array, included: Mask | None) -> Mask:
    """Return which included pixels of (..., H, W) uint8 `alpha` are at least half covered.

    Full cover is the highest alpha of each connected shape, so a faint shape keeps its outline. An
    area of one constant alpha is a translucent ink, and counts as covered too.
    """
    is_shown = alpha > 0 if included is None else included
    is_faint = is_shown & (alpha < 128)
    if not is_faint.any():
        return is_shown
    shapes, count = label_components(is_shown.view(np.uint8))
    peaks = np.zeros(count + 1, np.uint8)
    np.maximum.at(peaks, shapes.ravel(), alpha.ravel())
    planes = np.where(is_faint, alpha, 0).astype(np.float32).reshape(-1, *alpha.shape[-2:])
    lowest = erosion(planes, _PLATEAU_RADIUS)
    plateaus = np.where(lowest == dilation(planes, _PLATEAU_RADIUS), lowest, 0)
    tint = dilation(plateaus, _PLATEAU_RADIUS + 1).reshape(alpha.shape)
    is_covered: Mask = is_shown & (alpha >= np.where(tint > 0, tint, peaks[shapes]) / 2)
    return is_covered
