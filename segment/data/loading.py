"""Turning any accepted image, with its mask, into `Pixels`."""

import os
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from segment.arrays import Array, Mask, kernel_dtype
from segment.data.grid import Grid
from segment.data.pixels import Pixels
from segment.data.ranges import ValueRange, storage_of
from segment.errors import InputError
from segment.io.images import alpha_as_band, from_pillow, read_image
from segment.io.raster import Raster, split_alpha
from segment.options import PixelOptions
from segment.threads import in_parallel

ImageLike: TypeAlias = ArrayLike | Image.Image | str | os.PathLike[str]

_BYTES_PER_THREAD = 1 << 22
NOTHING_LEFT = "no pixels are left: all are masked out, transparent, NaN or nodata"


def is_path(image: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(image, str | os.PathLike)


def load_pixels(image: ImageLike, options: PixelOptions, threads: int) -> Pixels:
    """Read `image`, and refuse it if no pixel is left."""
    pixels = read_pixels(image, options, threads)
    if pixels.count == 0:
        raise InputError(NOTHING_LEFT)
    return pixels


def read_pixels(
    image: ImageLike, options: PixelOptions, threads: int, window: Grid | None = None
) -> Pixels:
    """A `window` of a larger array has any shape, and is used up before its owner can change it."""
    is_chunk = window is not None
    raster = _raster(image, options.max_pixels, options.alpha, threads, is_chunk)
    values, keeps = raster.values, []
    if values.dtype == bool:
        values = values.astype(np.uint8) * np.uint8(255)
    storage = storage_of(values.dtype)
    values = np.ascontiguousarray(values, kernel_dtype(values.dtype))
    if not is_chunk and isinstance(image, np.ndarray) and np.may_share_memory(values, image):
        # Results draw from the pixels later, by when the caller may have changed theirs.
        values = _copied(values, threads) if image.flags.writeable else values
    if storage == "float" and not (finite := np.isfinite(values)).all():
        keeps.append(_in_all_channels(finite))
    if raster.alpha is not None:
        keeps.append(raster.alpha > 0)
    if raster.missing is not None:
        keeps.append(~raster.missing)
    if options.mask is not None:
        keeps.append(_read_mask(options, values.shape[:2], threads))
    included = np.logical_and.reduce(keeps) if keeps else None
    included = None if included is None or included.all() else included
    grid = window or Grid.of(values.shape[:-1])
    return Pixels(values, grid, storage, included, _as_opacity(raster.alpha), raster.geotags)


def _copied(values: Array, threads: int) -> Array:
    copy = np.empty_like(values)
    n_parts = max(1, min(threads, values.nbytes // _BYTES_PER_THREAD))
    parts = (
        np.array_split(array.reshape(-1), n_parts) if n_parts > 1 else [array]
        for array in (copy, values)
    )
    in_parallel([partial(np.copyto, *pair) for pair in zip(*parts, strict=True)])
    return copy


def _as_opacity(alpha: Array | None) -> Array | None:
    if alpha is None or alpha.dtype == np.uint8:
        return alpha
    return np.asarray(np.ceil(np.nan_to_num(alpha / _full_alpha(alpha)).clip(0, 1) * 255), np.uint8)


def _full_alpha(alpha: Any) -> float:
    highest = float(np.where(np.isfinite(alpha), alpha, 0).max())
    return ValueRange.of("float" if alpha.dtype.kind in "fb" else "integer", 0, highest).span


def check_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buif":
        raise InputError(f"an image is real numbers, a Pillow image or a path; got {dtype} values")
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"an image has shape H×W or H×W×C; got {shape}")
    if len(shape) == 3:
        first, *rest = shape
        if (first <= 4 and rest[0] > first and rest[1] >= 8) or (first <= 16 and min(rest) > 64):
            raise InputError(f"shape {shape} looks channels-first; pass np.moveaxis(image, 0, -1)")


def looks_like_alpha(values: Any) -> bool:
    """Whether most of the last channel, of a NumPy or Dask array, is zero or full scale."""
    if values.shape[2] not in (2, 4):
        return False
    last = values[..., -1]
    return bool(((last == 0) | (last == _full_alpha(last))).mean() > 0.5)


def _raster(
    image: ImageLike, max_pixels: int, alpha: bool | None, threads: int, is_chunk: bool = False
) -> Raster:
    if is_path(image):
        raster = read_image(Path(image), max_pixels, alpha is not False, threads)
    elif isinstance(image, Image.Image):
        raster = from_pillow(image, threads)
        raster = alpha_as_band(raster) if alpha is False else raster
    else:
        try:
            array = np.asarray(image)
        except ValueError as error:
            raise InputError(f"an image's rows must be equally long: {error}") from None
        check_array(array.shape[:2] if is_chunk else array.shape, array.dtype)
        masked = None
        if isinstance(image, np.ma.MaskedArray):
            masked = ~_in_all_channels(~np.atleast_3d(np.ma.getmaskarray(image)))
        raster = Raster(np.atleast_3d(array), missing=masked)
        alpha = looks_like_alpha(raster.values) if alpha is None else alpha
    check_array(raster.values.shape[:2], raster.values.dtype)
    if alpha and raster.alpha is None and raster.values.shape[2] in (2, 4):
        values, opacity = split_alpha(raster.values)
        return raster._replace(values=values, alpha=opacity)
    return raster


def _read_mask(options: PixelOptions, shape: tuple[int, ...], threads: int) -> Mask:
    try:
        raster = _raster(options.mask, options.max_pixels, None, threads)
    except InputError as error:
        raise InputError(f"the mask cannot be used: {error}") from error
    if raster.values.shape[:2] != shape:
        sizes = (f"{width}×{height}" for height, width in (raster.values.shape[:2], shape))
        raise InputError(
            "the mask is {} pixels but the image is {}; resize the mask".format(*sizes)
        )
    # JPEG turns black into near-black around every edge.
    is_set = raster.values > 127 if raster.is_lossy else np.abs(raster.values) > 0
    mask = ~_in_all_channels(~is_set)
    if raster.alpha is not None:
        mask &= raster.alpha > 0
    return mask if raster.missing is None else mask & ~raster.missing


def _in_all_channels(flags: Mask) -> Mask:
    """`flags.all(axis=2)`, which NumPy does slowly when that axis is short."""
    result = flags[..., 0].copy()
    for channel in range(1, flags.shape[2]):
        result &= flags[..., channel]
    return result
