"""Recognising a plain backdrop, and modelling its colour behind the objects on it.

The model is a smooth surface, fitted by least squares to the frame and then to whatever agrees with
it. It makes the background known, as in blue screen matting (Smith and Blinn, 1996).
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from PIL import Image

from segment.arrays import Array, Floats, Mask
from segment.cutout.cells import component_ids, holding
from segment.filters.blur import binomial_blur
from segment.filters.morphology import erosion

_SIDE = 64  # The surface is fitted to this many patches along each side.
_FRAME = 2  # In patches
_DEGREE = 6
_RIGID, _STIFFNESS = 1e6, 1e-3  # Penalties on the terms above the quadratic ones
_CLIPPED = 254
_N_ROUNDS = 8
_LEAST_FRAME = 0.75  # The share of the frame that has to be backdrop
_MISFIT = 4.0  # The levels by which a patch of backdrop may differ from the surface
_LEAST_BEND = 0.5  # In levels, above what rounding does
_MOST_GRAIN = 8.0  # Its mean absolute deviation within a patch, in levels


class Backdrop(NamedTuple):
    """A plain backdrop, at each of the (h, w) cells of its photo."""

    colors: Array  # (3, h, w) float32
    is_seen: Mask  # Cells that are surely bare backdrop


def plain_backdrop(cells: Array) -> Backdrop | None:
    """Return the backdrop of (h, w, 3) uint8 `cells`, or None if it is not plain."""
    height, width = cells.shape[:2]
    if min(height, width) < _SIDE:
        return None
    patches = _resized(cells, (_SIDE, _SIDE), Image.Resampling.BOX)
    detail = np.abs(cells.astype(np.int16) - _resized(patches, (height, width))).astype(np.uint8)
    is_even = _resized(detail, (_SIDE, _SIDE), Image.Resampling.BOX).max(axis=2) <= _MOST_GRAIN
    is_frame = np.pad(np.zeros([_SIDE - 2 * _FRAME] * 2, bool), _FRAME, constant_values=True)
    if is_even[is_frame].mean() < _LEAST_FRAME:
        return None

    terms = np.einsum("yi,xj->yxij", _basis(_SIDE), _basis(_SIDE)).reshape(_SIDE, _SIDE, -1)
    surface = np.broadcast_to(np.median(patches[is_even & is_frame], axis=0), patches.shape)
    # Eroded, so that the backdrop cannot leak through a gap in a pale object's outline
    is_smooth = is_even & (is_frame | (erosion(_is_smooth(patches, is_frame) * 1.0, 1) > 0))
    for stiffness in [_RIGID] * _N_ROUNDS + [_STIFFNESS] * _N_ROUNDS:
        # Where the photo is overexposed, the backdrop may be any brighter.
        wanted = np.where(patches >= _CLIPPED, np.maximum(surface, patches), patches)
        misfit = np.abs(wanted - surface).max(axis=2)
        if stiffness == _RIGID:  # Least trimmed squares, so that an object may reach the frame
            is_seen = is_frame & (
                misfit <= max(np.quantile(misfit[is_frame], _LEAST_FRAME), _MISFIT)
            )
        else:
            is_seen = holding(component_ids(is_smooth & (misfit <= _MISFIT)), is_frame)
        weights = _fitted(terms[is_seen], wanted[is_seen], stiffness)
        surface = terms @ weights
    if is_seen[is_frame].mean() < _LEAST_FRAME:
        return None
    weights = weights.T.reshape(3, _DEGREE + 1, _DEGREE + 1)
    colors = (_basis(height) @ weights @ _basis(width).T).astype(np.float32).clip(0, 255)
    return Backdrop(colors, _resized(is_seen, (height, width), Image.Resampling.NEAREST))


def _is_smooth(patches: Array, is_frame: Mask) -> Mask:
    """Return the patches that bend no more than the frame's do. A pale object's edge bends more."""
    planes = np.moveaxis(patches, 2, 0).astype(np.float32, order="C")
    bend = np.abs((planes - binomial_blur(planes, 1)).mean(axis=0))
    return np.asarray(bend <= max(_LEAST_BEND, 2 * np.quantile(bend[is_frame], _LEAST_FRAME)))


def _basis(length: int) -> Floats:
    """Return the (length, terms) Legendre polynomials at the middles of equal steps."""
    return np.asarray(legvander((np.arange(length) + 0.5) * 2 / length - 1, _DEGREE))


def _fitted(terms: Floats, colors: Array, stiffness: float) -> Floats:
    """Return the (terms, 3) weights of a ridge regression that spares the quadratic terms."""
    degrees = np.indices((_DEGREE + 1, _DEGREE + 1)).sum(axis=0).ravel()
    ridge = np.diag(1e-6 + stiffness * np.where(degrees > 2, degrees**4, 0))
    return np.asarray(np.linalg.solve(terms.T @ terms + ridge, terms.T @ colors))


def _resized(
    image: Array, shape: tuple[int, int], how: Image.Resampling = Image.Resampling.BILINEAR
) -> Array:
    return np.asarray(Image.fromarray(image).resize(shape[::-1], how))
