"""Loading an image that fits in memory, and its mask, as `Pixels`.

A pixel is excluded if it is masked, transparent, NaN or nodata.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from segment.arrays import Array, Mask, in_every_channel, is_masked_array, kernel_dtype
from segment.errors import InputError
from segment.image.grid import Grid, calibrated
from segment.image.masks import mask_of
from segment.image.pixels import Pixels
from segment.image.ranges import Bounds, storage_of
from segment.io.images import read_files, read_image
from segment.io.photos import from_pillow
from segment.io.raster import (
    DecodeOptions,
    Geometry,
    Raster,
    channels_last,
    check_size,
    is_too_large,
    looks_like_alpha,
    mask_limit,
    split_alpha,
)
from segment.io.stacking import with_stack_axis
from segment.notices import counted, notify
from segment.options import ChannelAxis, PixelOptions
from segment.threads import in_parallel

_FAINTEST_ALPHA = 1 / 32  # Up to this fraction of the largest alpha, a pixel is invisible.

ImageLike: TypeAlias = ArrayLike | Image.Image | str | os.PathLike[str] | Sequence[os.PathLike[str]]

_BYTES_PER_THREAD = 1 << 22
NOTHING_LEFT = "no pixels are left: all are masked out, transparent, NaN or nodata"


def is_path(image: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(image, str | os.PathLike)


def is_path_list(image: object) -> TypeGuard[Sequence[str | os.PathLike[str]]]:
    return isinstance(image, list | tuple) and bool(image) and all(map(is_path, image))


def _is_file(image: object) -> bool:
    return is_path(image) or is_path_list(image) or isinstance(image, Image.Image)


def load_pixels(image: ImageLike, options: PixelOptions, threads: int) -> Pixels:
    """Return a path, Pillow image or array as `Pixels`. It is an error if all are excluded."""
    decoding = DecodeOptions(options.max_pixels, options.alpha, options.channel_axis, threads)
    raster = read_raster(image, decoding._replace(stack_axis=options.stack_axis), options)
    if _is_callers(raster.values, image):
        raster = raster._replace(values=_copied(raster.values, threads))
    geometry, grid = calibrated(raster.geometry, raster.values.shape[:-1], options)
    raster = raster._replace(geometry=geometry)
    mask = None if options.mask is None else read_mask(options, grid, threads)
    mask = None if mask is None else np.broadcast_to(mask, grid.shape)
    read_options = ReadOptions.of(options, raster.values, raster.alpha, raster.nodata, raster.white)
    pixels = read_options.pixels(raster, grid, mask, threads)
    if pixels.count == 0:
        read_options = read_options.with_bands(read_options.filled_bands(raster.values))
        pixels = read_options.pixels(raster, grid, mask, threads)
    if pixels.count == 0:
        raise InputError(NOTHING_LEFT)
    return replace(pixels, inputs=files_of(image, options.mask, getattr(options, "marks", None)))


def files_of(*images: object) -> tuple[Path, ...]:
    """Return the paths among `images`, and those behind Pillow images and memory maps."""
    each = (one for image in images for one in (image if is_path_list(image) else [image]))
    names = (getattr(image, "filename", image) for image in each)
    return tuple(Path(name).absolute() for name in names if is_path(name) and name)


class ReadOptions(NamedTuple):
    """Which bands of an image to use, and which values exclude a pixel.

    They are settled once for the whole image, so that all its chunks are read alike.
    """

    bands: tuple[int, ...] | None  # From 1
    nodata: tuple[float, ...]
    is_picture: bool  # If so, a pixel is excluded only when all of its bands are nodata.
    strongest_alpha: float
    stated_range: Bounds | None

    @classmethod
    def of(
        cls,
        options: PixelOptions,
        values: Any,
        alpha: Any,
        nodata: float | None = None,
        white: float | None = None,
    ) -> Self:
        """Return the read options for an image, from the user's options and the file's tags.

        `values` and `alpha` are NumPy or Dask arrays. `nodata` and `white` come from the file.
        """
        bands, n_bands = options.band_numbers, values.shape[-1]
        if bands and max(bands) > n_bands:
            hint = " besides its alpha, which --no-alpha makes a band" * (alpha is not None)
            raise InputError(
                f"there is no band {max(bands)}: the image has {counted(n_bands, 'band')}{hint}"
            )
        return cls(
            None if bands == tuple(range(1, n_bands + 1)) else bands,
            tuple(value for value in (nodata, options.nodata) if value is not None),
            storage_of(values.dtype) == "uint8" or white is not None,
            0.0 if alpha is None else float(np.where(np.isfinite(alpha), alpha, 0).max()),
            options.range_ends,
        )

    def pixels(self, raster: Raster, grid: Grid, mask: Mask | None, threads: int) -> Pixels:
        """Return the raster's chosen bands as `Pixels`, with the excluded pixels marked."""
        values = self._picked(raster.values)
        conditions = [] if mask is None else [mask]
        if (present := self._present(values)) is not None:
            conditions.append(
                ~in_every_channel(~present) if self.is_picture else in_every_channel(present)
            )
        if values.dtype.kind == "f" and not (finite := np.isfinite(np.asarray(values))).all():
            conditions.append(in_every_channel(finite))
        if raster.alpha is not None:
            conditions.append(np.asarray(raster.alpha) > _FAINTEST_ALPHA * self.strongest_alpha)
        if raster.missing is not None:
            conditions.append(~raster.missing)
        included = np.logical_and.reduce(conditions) if conditions else None

        values = np.asarray(values)
        if values.dtype == bool:
            values = values.astype(np.uint8) * np.uint8(255)
        return Pixels(
            np.ascontiguousarray(values, kernel_dtype(values.dtype)),
            grid,
            storage_of(values.dtype),
            None if included is None or included.all() else included,
            None if raster.alpha is None else self._opacity(np.asarray(raster.alpha)),
            self.bands,
            raster.white,
            self.stated_range,
            raster.geometry,
            threads,
        )

    def _picked(self, values: Array) -> Array:
        return values if self.bands is None else values.take(np.subtract(self.bands, 1), axis=-1)

    def _present(self, values: Array) -> Mask | None:
        """Return which values are neither masked nor nodata, or None if neither can occur."""
        present = ~np.ma.getmaskarray(values) if is_masked_array(values) else None
        for nodata in self.nodata:
            with np.errstate(over="ignore"):  # A float32 limit, written with too few digits
                differs = np.asarray(values) != nodata
            present = differs if present is None else present & differs
        return present

    def _opacity(self, alpha: Array) -> Array:
        """Return an alpha channel of any type as uint8."""
        if alpha.dtype == np.uint8:
            return alpha
        is_unit = alpha.dtype.kind in "fb" and self.strongest_alpha <= 1
        opaque = 1 if is_unit else max(2 ** int(self.strongest_alpha).bit_length() - 1, 255)
        return np.asarray(np.ceil(np.nan_to_num(alpha / opaque).clip(0, 1) * 255), np.uint8)

    def filled_bands(self, values: Array) -> Mask:
        """Return whether each chosen band of the (..., C) `values` holds any data."""
        values = self._picked(values)
        holds, present = np.isfinite(np.asarray(values)), self._present(values)
        if present is not None and not self.is_picture:
            holds &= present
        return np.asarray(holds.reshape(-1, values.shape[-1]).any(axis=0))

    def with_bands(self, is_filled: Mask) -> Self:
        """Return these options without the empty bands, which would exclude every pixel."""
        if is_filled.all() or not is_filled.any():
            return self
        numbers = np.array(self.bands or range(1, len(is_filled) + 1))
        blank = ", ".join(map(str, numbers[~is_filled]))
        notify(f"left out {counted(int((~is_filled).sum()), 'band')} with no data: {blank}")
        return self._replace(bands=tuple(numbers[is_filled].tolist()))


def read_raster(image: ImageLike, decoding: DecodeOptions, options: PixelOptions) -> Raster:
    """Return a path, Pillow image or array as a raster, with any alpha channel split off."""
    if is_path(image):
        raster = read_image(Path(image), decoding)
    elif is_path_list(image):
        raster = read_files(list(map(Path, image)), decoding)
    elif isinstance(image, Image.Image):
        raster = from_pillow(image, decoding)
    else:
        try:
            array = image if is_masked_array(image) else np.asarray(image)
        except ValueError as error:
            raise InputError(f"an image's rows must be equally long: {error}") from None
        values, geometry = arranged(array, decoding.channel_axis, decoding.stack_axis)
        return raster_of(values, has_alpha(values, options))._replace(geometry=geometry)
    values = channels_last(raster.values, -1)
    if options.alpha and raster.alpha is None and has_alpha(values, options):
        values, alpha = split_alpha(values)
        return raster._replace(values=values, alpha=alpha)
    return raster


def arranged(array: Any, channel_axis: ChannelAxis, stack_axis: str | None) -> tuple[Any, Geometry]:
    """Return a NumPy or Dask image as (..., C), and its geometry."""
    if stack_axis and channel_axis == "auto" and array.ndim > 2:
        # The first axis is spoken for, so the others are judged as one image.
        channel_axis = None if array.ndim == 3 else -1
        channels_last(array[0], "auto")
    values = channels_last(array, channel_axis)
    raster = with_stack_axis(Raster(values, geometry=array_geometry(values)), stack_axis)
    return raster.values, raster.geometry


def has_alpha(values: Any, options: PixelOptions) -> bool:
    """Return whether the last channel of a (..., C) NumPy or Dask array is alpha."""
    if values.shape[-1] not in (2, 4) or options.alpha is not None:
        return values.shape[-1] in (2, 4) and bool(options.alpha)
    is_asked_for = options.stack_axis == "bands" or values.shape[-1] in (options.band_numbers or ())
    return not is_asked_for and looks_like_alpha(values[..., -1])


def raster_of(values: Array, with_alpha: bool) -> Raster:
    """Return a (..., C) array as a raster, whose alpha is the last channel if `with_alpha`."""
    values, alpha = split_alpha(values) if with_alpha else (values, None)
    return Raster(values, alpha, geometry=array_geometry(values))


def array_geometry(values: Any) -> Geometry:
    """Return the geometry of a (..., C) array, whose other axes are the last of t, z, y and x."""
    return Geometry("tzyx"[1 - values.ndim :])


def _is_callers(values: Array, image: ImageLike) -> bool:
    """Return whether `values` would stay in memory that the caller may change later."""
    is_kept = values.flags.c_contiguous and values.dtype == kernel_dtype(values.dtype)
    if not isinstance(image, np.ndarray):  # A buffer, a tensor or an xarray lends its memory too.
        return is_kept and not _is_file(image)
    return is_kept and image.flags.writeable and np.may_share_memory(values, image)


def _copied(values: Array, threads: int) -> Array:
    """Return a copy of the values, made by several threads if they are many."""
    if values.nbytes < 2 * _BYTES_PER_THREAD or is_masked_array(values):
        return values.copy()
    copy = np.empty_like(values)
    n_parts = min(threads, values.nbytes // _BYTES_PER_THREAD)
    parts = (np.array_split(array.reshape(-1), n_parts) for array in (copy, values))
    in_parallel([partial(np.copyto, *pair) for pair in zip(*parts, strict=True)])
    return copy


def read_mask(options: PixelOptions, grid: Grid, threads: int) -> Mask:
    """Return the user's mask, of the grid's last axes. A 2D mask serves every plane of a stack."""
    source = options.mask
    try:
        shape = () if _is_file(source) else np.shape(source)
        fitting = [grid.shape[-n_axes:] for n_axes in range(2, len(grid.shape) + 1)]
        has_channels = shape not in fitting and shape[:-1] in fitting
        decoding = DecodeOptions(options.max_pixels, threads=threads)
        mask = mask_of(read_stored(source, grid, decoding, has_channels))
    except ValueError as error:
        raise InputError(f"the mask cannot be used: {error}") from error
    if mask.shape != grid.shape[-mask.ndim :]:
        raise InputError(
            f"the mask is {Grid.of(mask.shape)} pixels but the image is {grid}; resize the mask"
        )
    return mask


def read_stored(
    source: ImageLike, grid: Grid, decoding: DecodeOptions, has_channels: bool
) -> Raster:
    """Return a mask or marks as stored. A file far larger than the grid is refused undecoded.

    `has_channels` tells whether an array's last axis is one of channels.
    """
    limit = min(decoding.max_pixels, mask_limit(grid.size))
    axis: ChannelAxis = "auto" if _is_file(source) else -1 if has_channels else None
    stored = DecodeOptions(limit, None, axis, decoding.threads, as_stored=True)
    try:
        if isinstance(source, Image.Image):
            check_size(source.size[::-1], limit)
        return read_raster(source, stored, PixelOptions(alpha=decoding.alpha))
    except InputError as error:
        if limit < decoding.max_pixels and is_too_large(error):
            raise InputError(
                f"it is far larger than the image's {grid} pixels; resize it"
            ) from None
        raise
