"""Turning any image that fits in memory, with its mask, into `Pixels`."""

import os
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from segment.arrays import Array, Mask, is_masked_array, kernel_dtype
from segment.data.grid import Grid
from segment.data.masks import mask_of
from segment.data.meaning import Meaning
from segment.data.pixels import Pixels
from segment.data.spacing import calibrated
from segment.errors import InputError
from segment.io.images import from_pillow, read_image
from segment.io.raster import (
    Geometry,
    Raster,
    Reading,
    channels_last,
    looks_like_alpha,
    split_alpha,
)
from segment.options import ChannelAxis, PixelOptions
from segment.threads import in_parallel

ImageLike: TypeAlias = ArrayLike | Image.Image | str | os.PathLike[str]

_BYTES_PER_THREAD = 1 << 22
NOTHING_LEFT = "no pixels are left: all are masked out, transparent, NaN or nodata"


def is_path(image: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(image, str | os.PathLike)


def load_pixels(image: ImageLike, options: PixelOptions, threads: int) -> Pixels:
    """Read `image`, and refuse it if no pixel is left."""
    reading = Reading(options.max_pixels, options.alpha, options.channel_axis, threads)
    reading = reading._replace(has_spacing=bool(options.pixel_lengths or options.z_spacing))
    raster = read_raster(image, reading, options)
    if _is_callers(raster.values, image):
        raster = raster._replace(values=_copied(raster.values, threads))
    geometry, grid = calibrated(raster.geometry, raster.values.shape[:-1], options)
    raster = raster._replace(geometry=geometry)
    mask = None if options.mask is None else read_mask(options, grid, threads)
    meaning = Meaning.of(options, raster.values, raster.alpha, raster.nodata, raster.white)
    pixels = meaning.pixels(raster, grid, mask, threads)
    if pixels.count == 0:
        meaning = meaning.with_bands(meaning.filled_bands(raster.values))
        pixels = meaning.pixels(raster, grid, mask, threads)
    if pixels.count == 0:
        raise InputError(NOTHING_LEFT)
    return pixels


def read_mask(options: PixelOptions, grid: Grid, threads: int) -> Mask:
    """The mask of every pixel. That of one plane serves for all the planes of a stack."""
    source = options.mask
    try:
        is_file = is_path(source) or isinstance(source, Image.Image)
        shape = () if is_file else np.shape(source)
        fitting = [grid.shape[-n_axes:] for n_axes in range(2, len(grid.shape) + 1)]
        has_channels = shape not in fitting and shape[:-1] in fitting
        axis: ChannelAxis = "auto" if is_file else -1 if has_channels else None
        reading = Reading(options.max_pixels, None, axis, threads, as_stored=True)
        mask = mask_of(read_raster(source, reading, PixelOptions()))
    except ValueError as error:
        raise InputError(f"the mask cannot be used: {error}") from error
    if mask.shape != grid.shape[-mask.ndim :]:
        raise InputError(
            f"the mask is {Grid.of(mask.shape)} pixels but the image is {grid}; resize the mask"
        )
    return np.broadcast_to(mask, grid.shape)


def has_alpha(values: Any, options: PixelOptions) -> bool:
    """Whether the last channel of a NumPy or Dask array is transparency."""
    if values.shape[-1] not in (2, 4) or options.alpha is not None:
        return values.shape[-1] in (2, 4) and bool(options.alpha)
    is_asked_for = values.shape[-1] in (options.band_numbers or ())
    return not is_asked_for and looks_like_alpha(values[..., -1])


def raster_of(values: Array, with_alpha: bool) -> Raster:
    values, alpha = split_alpha(values) if with_alpha else (values, None)
    return Raster(values, alpha, geometry=array_geometry(values))


def array_geometry(values: Any) -> Geometry:
    """An array with channels last has the last of the axes t, z, y and x."""
    return Geometry("tzyx"[1 - values.ndim :])


def read_raster(image: ImageLike, reading: Reading, options: PixelOptions) -> Raster:
    if is_path(image):
        raster = read_image(Path(image), reading)
    elif isinstance(image, Image.Image):
        raster = from_pillow(image, reading)
    else:
        try:
            array = image if is_masked_array(image) else np.asarray(image)
        except ValueError as error:
            raise InputError(f"an image's rows must be equally long: {error}") from None
        values = channels_last(array, reading.channel_axis)
        return raster_of(values, has_alpha(values, options))
    values = channels_last(raster.values, -1)
    if options.alpha and raster.alpha is None and has_alpha(values, options):
        values, alpha = split_alpha(values)
        return raster._replace(values=values, alpha=alpha)
    return raster


def _is_callers(values: Array, image: ImageLike) -> bool:
    """Whether a result, which draws from its pixels later, would hold some that may change."""
    is_kept = values.flags.c_contiguous and values.dtype == kernel_dtype(values.dtype)
    is_writable = isinstance(image, np.ndarray) and image.flags.writeable
    return is_kept and is_writable and np.may_share_memory(values, cast(Array, image))


def _copied(values: Array, threads: int) -> Array:
    if values.nbytes < 2 * _BYTES_PER_THREAD or is_masked_array(values):
        return values.copy()
    copy = np.empty_like(values)
    n_parts = min(threads, values.nbytes // _BYTES_PER_THREAD)
    parts = (np.array_split(array.reshape(-1), n_parts) for array in (copy, values))
    in_parallel([partial(np.copyto, *pair) for pair in zip(*parts, strict=True)])
    return copy
