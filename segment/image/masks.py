"""Which pixels a mask image sets: by its stored values, however a viewer would draw them."""

from functools import reduce
from typing import Any

import numpy as np

from segment.arrays import Array, Mask, is_masked_array
from segment.errors import InputError
from segment.io.raster import Raster

_LEAST_FLAT_SHARE = 0.85  # In a label image, this fraction of low values equal their neighbours.
_BLACK = 1 / 8  # Up to this fraction of the brightest level, a pixel is black.


def mask_of(raster: Raster) -> Mask:
    """Return the boolean mask that an image shows, by its alpha if that varies or by its levels."""
    values = missing_as_zero(raster.values)
    levels, is_colored = reduce(np.maximum, np.moveaxis(values, -1, 0)), not is_grey(values)

    if raster.alpha is not None and raster.alpha.min() < raster.alpha.max():
        mask: Mask = raster.alpha > raster.alpha.max() / 2
        painted = levels[mask]
        # Black and white on a transparent layer is a mask in itself. Any other paint just marks.
        if not is_colored and painted.min() == 0 < painted.max():
            mask &= binarize(levels, raster.is_lossy)
    elif is_colored and levels.min() > _BLACK * levels.max():
        raise InputError(
            "it is in colours and has no black, so it does not say which part to use; "
            "save it as white on black"
        )
    else:
        mask = binarize(levels, raster.is_lossy)
    return mask if raster.missing is None else mask & ~raster.missing


def missing_as_zero(values: Array) -> Array:
    """Return the values with 0 in place of those that are masked or NaN."""
    values = values.filled(0) if is_masked_array(values) else values
    return np.nan_to_num(values) if values.dtype.kind == "f" else values


def is_grey(values: Array) -> bool:
    """Return whether all channels of the (..., C) values are equal."""
    first, *others = np.moveaxis(values, -1, 0)
    return all(np.array_equal(first, other) for other in others)


def binarize(levels: Any, is_lossy: bool = False) -> Any:
    """Return NumPy or Dask `levels` as a boolean mask of the same shape.

    In a label image, every nonzero value is set. A soft or lossily compressed mask is thresholded
    halfway between its extremes.
    """
    if levels.dtype == bool:
        return levels
    if levels.dtype.kind == "f":
        levels = np.where(np.isfinite(levels), levels, 0)
    lowest, highest = float(levels.min()), float(levels.max())
    middle = (lowest + highest) / 2
    if lowest < highest and (is_lossy or _is_soft(levels, middle, highest)):
        return levels >= middle
    return levels != 0


def _is_soft(levels: Any, middle: float, highest: float) -> bool:
    """Return whether `levels` are a soft mask and not a label image.

    Labels are integers and form regions of constant value. A soft mask's low values vary from pixel
    to pixel.
    """
    if levels.dtype.kind == "f" and bool((levels != levels.round()).any()):
        return True
    if not (127 < highest <= 255 or 32767 < highest <= 65535) or min(levels.shape[-2:]) < 3:
        return False
    inner = levels[..., 1:-1, 1:-1]
    is_faint = (inner != 0) & (inner < middle)
    across = (inner == levels[..., 1:-1, :-2]) | (inner == levels[..., 1:-1, 2:])
    down = (inner == levels[..., :-2, 1:-1]) | (inner == levels[..., 2:, 1:-1])
    return bool((is_faint & across & down).sum() < _LEAST_FLAT_SHARE * is_faint.sum())
