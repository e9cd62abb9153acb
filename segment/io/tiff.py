"""Reading TIFF, at any depth and with any number of bands, slices and time points."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from segment.arrays import Array, Mask
from segment.io.calibration import dpi_of, imagej_calibrated, imagej_origin, steps_of
from segment.io.geotags import geotags_of
from segment.io.maps import read_map, with_nodata
from segment.io.profiles import to_srgb
from segment.io.raster import (
    DecodeOptions,
    Geometry,
    Raster,
    check_size,
    full_scale,
    looks_like_alpha,
    split_alpha,
    upright,
    upright_dpi,
)
from segment.io.suffixes import is_stored_name, sidecars_of
from segment.io.tiff_pages import decode, main_series, roles_of
from segment.io.units import with_steps
from segment.notices import quietly

logging.getLogger("tifffile").addHandler(logging.NullHandler())

_COLOR_SPACES = {
    (PHOTOMETRIC.MINISBLACK, 1): "gray",
    (PHOTOMETRIC.MINISWHITE, 1): "gray",
    (PHOTOMETRIC.PALETTE, 1): "gray",
    (PHOTOMETRIC.RGB, 3): "rgb",
    (PHOTOMETRIC.PALETTE, 3): "rgb",
    (PHOTOMETRIC.YCBCR, 3): "rgb",
    (PHOTOMETRIC.SEPARATED, 4): "cmyk",
    (PHOTOMETRIC.CIELAB, 3): "lab",
    (PHOTOMETRIC.ICCLAB, 3): "lab",
}
_LOSSY_COMPRESSIONS = 6, 7, 33007, 34892  # Kinds of JPEG
_WEBP_COMPRESSIONS = 34927, 50001
_SCANNERS = "bif", "ndpi", "philips", "qpi", "scn", "svs"
_MOST_PIXELS_OF_PYRAMID = 100_000_000  # A smaller one is read whole, as any other TIFF is.


def read_tiff(path: Path, options: DecodeOptions) -> Raster:
    with tifffile.TiffFile(path) as file:
        series = main_series(file, options.max_pixels)
        page, roles = series.keyframe, roles_of(series, options)
        axes = "".join(axis for axis in "tzyx" if axis in roles)
        order = [i for role in "tzyxc-" for i, own in enumerate(roles) if own == role]
        shape = tuple(series.shape[axis] for axis in order[: len(axes)])
        check_size(shape, options.max_pixels, series.size // max(math.prod(shape), 1))
        values = decode(file, series, options.max_pixels, options.threads)
        values = values.transpose(order).reshape(*shape, -1)

        orientation, y = page.tags.valueof("Orientation", 1), len(axes) - 2
        turned = upright(values, orientation, y)
        geometry, nodata = read_map(path, turned, geotags_of(page), orientation)
        geometry = calibrated(geometry._replace(axes=axes), file, page, orientation)
        missing = _internal_mask(file, shape)
        raster = Raster(values, missing=missing, geometry=geometry, is_lossy=_is_lossy(page))
        raster = with_nodata(raster, nodata)
        raster = with_meaning(raster, series, roles, options)

    return raster._replace(
        values=upright(raster.values, orientation, y),
        alpha=None if raster.alpha is None else upright(raster.alpha, orientation, y),
        missing=None if raster.missing is None else upright(raster.missing, orientation, y),
    )


def is_slide(path: Path, max_pixels: int) -> bool:
    """Return whether a TIFF is in tiles and is a slide scanner's, or a large pyramid but no map."""
    with tifffile.TiffFile(path) as file:
        if not file.pages or not (page := file.pages.first).is_tiled:
            return False
        if is_stored_name(path) or any(getattr(page, f"is_{maker}") for maker in _SCANNERS):
            return True
        is_large = page.imagewidth * page.imagelength > min(max_pixels, _MOST_PIXELS_OF_PYRAMID)
        is_map = bool(geotags_of(page) or sidecars_of(path))
        with quietly():
            return is_large and not is_map and bool(main_series(file, max_pixels).is_pyramidal)


def with_meaning(raster: Raster, series: Any, roles: str, options: DecodeOptions) -> Raster:
    """Return a series' stored values with their alpha, colours and calibration applied."""
    page, n_channels = series.keyframe, raster.values.shape[-1]
    # Tags on colour and alpha are about the samples of a pixel, and not about other channels.
    channels = [name for name, role in zip(series.axes, roles, strict=True) if role == "c"]
    if n_channels == page.samplesperpixel and (n_channels == 1 or "S" in channels):
        raster = _with_alpha(raster, page, options.alpha)
        if not options.as_stored:
            raster = _with_colors(raster, page, options.threads)
    if not options.as_stored and page.samplesperpixel == 1:
        raster = raster._replace(values=imagej_calibrated(raster.values, page.parent))
    return raster


def calibrated(geometry: Geometry, file: Any, page: Any, orientation: object) -> Geometry:
    """Return the geometry with the TIFF's spacing, origin and dpi, for the upright image."""
    steps = steps_of(file, page)
    if orientation in (5, 6, 7, 8) and {"x", "y"} <= steps.keys():
        steps["x"], steps["y"] = steps["y"], steps["x"]
    return with_steps(geometry, steps)._replace(
        origin=imagej_origin(file) if orientation == 1 else (),
        dpi=upright_dpi(dpi_of(page), orientation),
    )


def _is_lossy(page: Any) -> bool:
    if page.compression in _WEBP_COMPRESSIONS:
        page.parent.filehandle.seek(max(page.dataoffsets))
        return b"VP8L" not in page.parent.filehandle.read(16)
    return page.compression in _LOSSY_COMPRESSIONS


def _internal_mask(file: Any, shape: tuple[int, ...]) -> Mask | None:
    """Return where the file's own transparency mask is 0, or None if it has none."""
    masks = (series for series in file.series[1:] if series.keyframe.is_mask)
    mask = next((series for series in masks if series.shape == shape), None)
    return None if mask is None else decode(file, mask, math.prod(shape), 1) == 0


def _with_alpha(raster: Raster, page: Any, is_alpha: bool | None) -> Raster:
    """Return the raster with its alpha band split off, and any premultiplication undone."""
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    band = next((band for band, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED), 0)
    if band < 1 or is_alpha is False:
        return raster
    # GDAL calls any fourth band of bytes alpha, though it is often near-infrared.
    if raster.geometry.geotags and not (is_alpha or looks_like_alpha(raster.values[..., band])):
        return raster
    values, alpha = split_alpha(raster.values, band)
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        full = full_scale(values.dtype)
        with np.errstate(all="ignore"):
            straight = values * (full / np.where(alpha > 0, alpha, full))[..., None]
            straight = np.minimum(straight + 0.5, full) if full > 1 else straight
            values = straight.astype(values.dtype)
    return raster._replace(values=values, alpha=alpha)


def _with_colors(raster: Raster, page: Any, threads: int) -> Raster:
    """Return the raster with its palette, photometric interpretation and ICC profile applied."""
    stored, nodata = raster.values, raster.nodata
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    if nodata is not None and (page.iccprofile or not is_plain):  # The numbers will change.
        with np.errstate(over="ignore"):
            is_nodata = (stored == nodata).all(axis=-1)
        missing = is_nodata if raster.missing is None else is_nodata | raster.missing
        raster = raster._replace(missing=missing, nodata=None)

    values, top = _intensities(page, stored)
    if not (space := _COLOR_SPACES.get((page.photometric, values.shape[-1]))):
        return raster._replace(values=values)
    values, white = to_srgb(values, space, page.iccprofile, threads, top)
    # Instruments and maps also call three bands RGB.
    is_picture = page.iccprofile or page.photometric != PHOTOMETRIC.RGB
    return raster._replace(
        values=values, white=white if is_picture and not raster.geometry.geotags else None
    )


def _intensities(page: Any, values: Array) -> tuple[Array, int | None]:
    """Return the values such that larger means lighter, and their full scale if they have one."""
    kind = values.dtype.kind
    # tifffile has already widened samples of unequal depth.
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
    top = 2**bits - 1 if kind in "ub" else None
    values = values.view(np.uint8) if kind == "b" else values
    if page.photometric == PHOTOMETRIC.CIELAB:
        values = values.astype(f"u{values.itemsize}")
        values[..., 1:3] ^= 1 << (8 * values.itemsize - 1)
    elif page.parent.is_imagej or page.parent.is_ome:
        pass  # Their lookup tables only draw what was measured.
    elif page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and bits <= 8:
        colors = page.colormap.T
        colors = (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)
        colors = colors[:, :1] if (colors == colors[:, :1]).all() else colors
        return colors[values[..., 0]], None
    elif page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags:
        np.subtract(top or (1 if kind == "f" else -1), values, out=values)
    return values, top
