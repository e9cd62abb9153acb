"""What every image reader gives back, and the checks that they share."""

from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import InputError
from segment.notices import notify

GeoTags = tuple[tuple[int, int, int, Any], ...]
"""TIFF tags that place an image on the Earth, each as (code, type, count, value)."""

_BANDS_PER_PIXEL = 8  # An image with more bands counts as that many more pixels.


class Raster(NamedTuple):
    """An upright image at its full depth, in sRGB if it has colours."""

    values: Array  # (H, W, C)
    alpha: Array | None = None  # (H, W)
    missing: Mask | None = None  # (H, W), true where the file says that there is no data
    geotags: GeoTags = ()
    is_lossy: bool = False


def check_size(width: int, height: int, max_pixels: int, bands: int = 1) -> None:
    if width * height * -(-bands // _BANDS_PER_PIXEL) > max_pixels:
        depth = f" in {bands:,} bands" if bands > _BANDS_PER_PIXEL else ""
        raise InputError(
            f"{width:,}×{height:,} pixels{depth} is over the limit of {max_pixels:,} pixels; "
            "raise it with --max-pixels (max_pixels)"
        )


def note_other_frames() -> None:
    notify("the file holds several frames; only the first is used")


def upright(values: Array, orientation: object) -> Array:
    """A view of stored pixels as an EXIF orientation says to show them."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return values


def split_alpha(values: Array, index: int = -1) -> tuple[Array, Array]:
    return np.delete(values, index, axis=2), values[..., index].copy()


def full_scale(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "ui" else 1.0
