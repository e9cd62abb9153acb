"""Where shapes with anti-aliased edges end: at the places that they half cover."""

import numpy as np
from PIL import Image

from segment.arrays import Array, Mask
from segment.filters.morphology import dilation, erosion
from segment.measure.components import label_components

_PLATEAU_RADIUS = 2
_RINGING = 1 / 8  # Resampling leaves ghosts of up to this share of the highest alpha.


def covered(alpha: Array, included: Mask | None, share: float = 0.5) -> Mask:
    """Return which included pixels of (..., H, W) uint8 `alpha` are covered by `share` or more.

    Full cover is the highest alpha of each connected shape, so a faint shape keeps its outline. An
    area of one constant alpha is a translucent ink, and counts as covered too.
    """
    is_shown = alpha > 0 if included is None else included
    if not (is_shown & (alpha < 255 * share)).any():
        return is_shown
    shapes, count = label_components(is_shown.view(np.uint8))
    peaks = np.zeros(count + 1, np.uint8)
    np.maximum.at(peaks, shapes.ravel(), alpha.ravel())
    planes = (
        np.where(is_shown & (alpha < 255 * share), alpha, 0)
        .astype(np.float32)
        .reshape(-1, *alpha.shape[-2:])
    )
    lowest = erosion(planes, _PLATEAU_RADIUS)
    plateaus = np.where(lowest == dilation(planes, _PLATEAU_RADIUS), lowest, 0)
    tint = dilation(plateaus, _PLATEAU_RADIUS + 1).reshape(alpha.shape)
    is_covered: Mask = is_shown & (alpha >= np.where(tint > 0, tint, peaks[shapes]) * share)
    is_covered &= alpha > _RINGING * alpha.max()
    return is_covered


def enlarged(image: Array, zoom: int) -> Array:
    """Return an (H, W) or (H, W, 3) uint8 image at `zoom` times the size, bicubically."""
    size = image.shape[1] * zoom, image.shape[0] * zoom
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def subpixel_labels(labels: Array, rgb: Array, inks: Array, zoom: int) -> Array:
    """Return the (H, W) `labels` at an even `zoom` times the size, with borders placed by colour.

    Each place takes the label of one of the four pixels around it: that whose ink, among the (k, 3)
    `inks`, is nearest to the interpolated colour. It is 0 only if all four are.
    """
    padded, half = np.pad(labels, 1, "edge"), zoom // 2
    corners = np.array([padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]])

    def spread(cells: Array) -> Array:
        return cells.repeat(zoom, axis=0).repeat(zoom, axis=1)[half:-half, half:-half]

    fine = spread(corners[0]).copy()
    y, x = np.nonzero(spread((corners != corners[0]).any(axis=0)))
    choices = corners[:, (y + half) // zoom, (x + half) // zoom]
    table = np.vstack([np.full(3, np.inf), inks]).astype(np.float32)
    distances = np.square(table[choices] - enlarged(rgb, zoom)[y, x]).sum(axis=2)
    fine[y, x] = choices[distances.argmin(axis=0), np.arange(len(y))]
    return fine
