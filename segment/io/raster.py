"""The types and checks that all image readers share."""

import math
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import InputError
from segment.io.ground import Ground, Transform
from segment.notices import notify
from segment.options import ChannelAxis

GeoTags = tuple[tuple[int, int, int, Any], ...]
"""TIFF tags that place an image on the Earth, each as (code, type, count, value)."""

TRUNCATED = "the file is truncated; copy or export it again"
RAW_PHOTO = "it is a camera's raw file; develop it, and export a TIFF or JPEG"

_MOST_UNNAMED_CHANNELS = 16
_CHEAP_PIXELS = 1 << 24  # A mask up to this size is decoded, so that an error can give its shape.
_BANDS_PER_PIXEL = 8  # An image with more bands counts as that many more pixels.


class DecodeOptions(NamedTuple):
    """The user's options for decoding a file."""

    max_pixels: int
    alpha: bool | None = None  # False makes alpha one more band.
    channel_axis: ChannelAxis = "auto"
    threads: int = 1
    as_stored: bool = False  # For masks: the numbers in the file, not the colours they stand for
    stack_axis: str | None = None


class Geometry(NamedTuple):
    """The axes, spacing and position that a file states. Its labels are written with the same."""

    axes: str = "yx"  # Or "zyx", "tyx" or "tzyx"
    spacing: tuple[float, ...] | None = None  # For each of the axes but t
    unit: str | None = None  # Of the spacing
    geotags: GeoTags = ()
    has_world_file: bool = False  # If so, the labels get one too
    interval: float | None = None  # Seconds from one time point to the next
    nifti: bytes | None = None  # A NIfTI header that holds nothing but the input's geometry
    is_y_up: bool = False  # Whether pictures show the first row at the bottom, as for NIfTI
    assumed: str = ""  # "z" or "x" if the file gives only the other's spacing, which is copied
    cosines: tuple[float, float, float] = (0, 0, 0)  # Between x and y, x and z, and y and z
    transform: Transform | None = None  # From pixels to a map's coordinates
    crs: str | None = None  # Of those coordinates, as WKT
    ground: Ground | None = (
        None  # The size of each of a map's pixels; `spacing` is the middle one's
    )
    origin: tuple[tuple[str, float], ...] = ()  # ImageJ's entries on where coordinates start
    dpi: tuple[float, float] | None = None  # Along x and y. It is for printing, and not measuring.


class Raster(NamedTuple):
    """A decoded image: upright, at its full bit depth, and in sRGB if it has colours."""

    values: Array  # (*shape, C), where the shape has the geometry's axes
    alpha: Array | None = None  # Of the shape
    missing: Mask | None = None  # Of the shape, true where the file's own mask says no data
    nodata: float | None = None
    white: float | None = None  # If the file says that it is a colour picture of over 8 bits
    geometry: Geometry = Geometry()
    is_lossy: bool = False


def channels_last(array: Any, channel_axis: ChannelAxis) -> Any:
    """Return a view of a NumPy or Dask image as (..., C), after checking its type and shape."""
    shape = array.shape
    if array.dtype.kind not in "buif":
        raise InputError(f"an image is real numbers, a Pillow image or a path; got {array.dtype}")
    if len(shape) < 2 or 0 in shape:
        raise InputError(f"an image has shape H×W or H×W×C; got {shape}")
    if channel_axis == "auto":
        if len(shape) > 3 or (len(shape) == 3 and shape[2] > _MOST_UNNAMED_CHANNELS):
            raise InputError(
                f"shape {shape} is neither H×W nor H×W×C with up to {_MOST_UNNAMED_CHANNELS} "
                "channels; give channel_axis, which is None for a grey stack"
            )
        channel_axis = None if len(shape) == 2 else -1
    if channel_axis is not None and not -len(shape) <= int(channel_axis) < len(shape):
        raise InputError(f"channel_axis is {channel_axis}, but shape {shape} has no such axis")
    values = array[..., None] if channel_axis is None else array
    if channel_axis not in (None, -1):
        values = np.moveaxis(array, int(channel_axis), -1)
    if not 3 <= values.ndim <= 5:
        raise InputError(f"with channel_axis={channel_axis}, shape {shape} is not an image's")
    return values


def looks_like_alpha(band: Any) -> bool:
    """Return whether a NumPy or Dask band is mostly 0 or full scale, as an alpha channel is."""
    top = float(np.where(np.isfinite(band), band, 0).max())
    if top not in ((1, 255, 65535) if band.dtype.kind in "fb" else (255, 65535)):
        return False
    n_opaque, n_visible = int((band == top).sum()), int((band > top / 32).sum())
    return 4 * n_opaque >= n_visible and 2 * (n_visible - n_opaque) < band.size


class _TooLargeError(InputError):
    """An image over the limit on pixels."""


def mask_limit(n_pixels: int) -> int:
    """Return the most pixels worth decoding for the mask of an image that has `n_pixels`."""
    return max(n_pixels, _CHEAP_PIXELS)


def is_too_large(error: BaseException | None) -> bool:
    """Return whether an error comes from the limit of `check_size`."""
    return error is not None and (
        isinstance(error, _TooLargeError) or is_too_large(error.__cause__)
    )


def check_size(shape: tuple[int, ...], max_pixels: int, bands: int = 1) -> None:
    """Raise `InputError` if an image of this shape is empty or over the limit."""
    if min(*shape, bands) < 1:
        raise InputError("the image has no pixels")
    if math.prod(shape) * -(-bands // _BANDS_PER_PIXEL) > max_pixels:
        sides = "×".join(f"{side:,}" for side in reversed(shape))
        depth = f" in {bands:,} bands" if bands > _BANDS_PER_PIXEL else ""
        raise _TooLargeError(
            f"{sides} pixels{depth} is over the limit of {max_pixels:,} pixels; "
            "raise it with --max-pixels (max_pixels)"
        )


def note_other_frames() -> None:
    notify("the file holds several frames; only the first is used")


def upright(values: Array, orientation: object, y: int = 0) -> Array:
    """Return a view of `values` turned by an EXIF orientation. Axes `y` and `y + 1` are y and x."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(y, y + 1)
    if orientation in (2, 3, 6, 7):
        values = np.flip(values, y + 1)
    if orientation in (3, 4, 7, 8):
        values = np.flip(values, y)
    return values


def upright_dpi(dpi: Any, orientation: object) -> tuple[float, float] | None:
    """Return a file's dots per inch along the upright image's x and y, if they are plausible."""
    if not dpi or not all(1 < dots < 1e7 for dots in dpi):
        return None
    x, y = map(float, dpi)
    return (y, x) if orientation in (5, 6, 7, 8) else (x, y)


def split_alpha(values: Array, index: int = -1) -> tuple[Array, Array]:
    """Return (..., C) values without channel `index`, and that channel."""
    return np.delete(values, index, axis=-1), np.array(values[..., index])


def full_scale(dtype: np.dtype[Any]) -> float:
    """Return the largest value of an integer type, or 1 for any other type."""
    return float(np.iinfo(dtype).max) if dtype.kind in "ui" else 1.0
