"""Reading TIFF, at any depth and with any number of bands."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from segment.arrays import Array, Mask
from segment.errors import InputError
from segment.io.profiles import to_srgb
from segment.io.raster import (
    Geometry,
    Raster,
    check_size,
    full_scale,
    note_other_frames,
    split_alpha,
    upright,
)

logging.getLogger("tifffile").addHandler(logging.NullHandler())

_GEO_TAGS = 33550, 33922, 34264, 34735, 34736, 34737, 50844
_NODATA_TAG = 42113
_COLOR_SPACES = {
    (PHOTOMETRIC.MINISBLACK, 1): "gray",
    (PHOTOMETRIC.MINISWHITE, 1): "gray",
    (PHOTOMETRIC.RGB, 3): "rgb",
    (PHOTOMETRIC.PALETTE, 3): "rgb",
    (PHOTOMETRIC.YCBCR, 3): "rgb",
    (PHOTOMETRIC.SEPARATED, 4): "cmyk",
    (PHOTOMETRIC.CIELAB, 3): "lab",
    (PHOTOMETRIC.ICCLAB, 3): "lab",
}


def read_tiff(
    path: Path, max_pixels: int, keep_alpha: bool, threads: int, as_stored: bool
) -> Raster:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        values = _first_image(file, max_pixels, threads)
        missing = _missing(file, values)
        values, alpha = _without_alpha(page, values) if keep_alpha else (values, None)
        values = values if as_stored else _as_intensities(page, values)
        if space := _COLOR_SPACES.get((page.photometric, values.shape[2])):  # type: ignore[arg-type]
            values = to_srgb(values, space, page.iccprofile, threads)
        orientation = page.tags.valueof("Orientation", 1)
        tags = [page.tags[code] for code in _GEO_TAGS if code in page.tags and orientation == 1]
        return Raster(
            upright(values, orientation),
            None if alpha is None else upright(alpha, orientation),
            None if missing is None else upright(missing, orientation),
            _nodata(page),
            geometry=Geometry(
                geotags=tuple((tag.code, tag.dtype, tag.count, tag.value) for tag in tags)
            ),
        )


def _first_image(file: Any, max_pixels: int, threads: int) -> Array:
    """H×W×C. Bands may be samples of a page, or pages that the file calls channels."""
    series, page = file.series[0], file.pages.first
    axes, shape = series.axes, series.shape
    if axes == "QYX" and shape[2] <= 32 and shape[2] < min(shape[:2]):
        axes = "YXS"  # An H×W×C array saved without saying so, which tifffile writes row by row.
    sizes = dict(zip(axes, shape, strict=True))
    bands = sizes.get("C", 1) * sizes.get("S", 1)
    check_size(sizes.get("X", 1), sizes.get("Y", 1), max_pixels, bands)
    if any(
        start + length > file.filehandle.size
        for start, length in zip(page.dataoffsets, page.databytecounts, strict=False)
    ):
        raise InputError("the file is truncated; copy or export it again")

    is_stack = any(size > 1 for axis, size in sizes.items() if axis not in "YXCS")
    others = (other.keyframe for other in file.series[1:])
    if is_stack or any(not (other.is_reduced or other.is_mask) for other in others):
        note_other_frames()
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (6, 7):
        with Image.open(file.filehandle.path) as image:
            image.getexif().pop(0x0112, None)
            return np.asarray(image.convert("RGB"))
    if not is_stack:
        values = series.asarray(maxworkers=threads)
    else:
        paged = axes[: len(axes) - len(page.shape)]
        numbers = np.arange(len(series)).reshape(shape[: len(paged)])
        first = numbers[tuple(slice(None) if axis == "C" else 0 for axis in paged)]
        values = np.stack([series[number].asarray() for number in first.ravel().tolist()])
        axes = "C" + page.axes
    order = [axes.index(axis) for axis in "YXCS" if axis in axes]
    values = values[tuple(slice(None) if axis in "YXCS" else slice(1) for axis in axes)]
    values = np.moveaxis(values, order, range(len(order)))
    return np.asarray(values.reshape(sizes.get("Y", 1), sizes.get("X", 1), bands))


def _nodata(page: Any) -> float | None:
    text = page.tags.valueof(_NODATA_TAG)
    return float(text.replace(",", ".")) if text and text.strip() else None


def _missing(file: Any, values: Array) -> Mask | None:
    """Where the file's own mask is 0."""
    missing = None
    for other in file.series[1:]:
        if other.keyframe.is_mask and other.shape == values.shape[:2]:
            masked = other.asarray() == 0
            missing = masked if missing is None else missing | masked
    return missing


def _alpha_bands(page: Any) -> list[int]:
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    return [band for band, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED][:1]


def _without_alpha(page: Any, values: Array) -> tuple[Array, Array | None]:
    if not (bands := _alpha_bands(page)):
        return values, None
    values, alpha = split_alpha(values, bands[0])
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        full = full_scale(values.dtype)
        straight = values * (full / np.where(alpha > 0, alpha, full))[..., None]
        values = (np.minimum(straight + 0.5, full) if full > 1 else straight).astype(values.dtype)
    return values, alpha


def _as_intensities(page: Any, values: Array) -> Array:
    """Undo the ways of storing in which a larger number does not mean more light."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colors = page.colormap.T
        colors = colors >> 8 if colors.max() > 255 else colors
        return np.asarray(colors.astype(np.uint8).take(values[..., 0], axis=0))
    if page.photometric == PHOTOMETRIC.CIELAB:
        unsigned = values.astype(f"u{values.itemsize}")
        unsigned[..., 1:3] ^= 1 << (8 * values.itemsize - 1)
        return unsigned
    if values.dtype.kind not in "ub":
        return values
    brightest = 2 ** int(np.max(page.bitspersample)) - 1
    if brightest < 255:
        values, brightest = (values.astype(np.uint16) * 255 // brightest).astype(np.uint8), 255
    is_inverted = (
        page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags
    )
    return brightest - values if is_inverted else values
