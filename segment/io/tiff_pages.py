"""Finding the image among a TIFF's pages, checking that it is all there, and decoding it."""

import math
import mmap
import struct
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from segment.arrays import Array
from segment.errors import InputError
from segment.io.maps import GEO_CODES, NODATA_CODE
from segment.io.pillow import ORIENTATION, lifted
from segment.io.raster import RAW_PHOTO, TRUNCATED, check_size, note_other_frames
from segment.io.tiff_axes import ome_images
from segment.notices import notify

_JPEG = COMPRESSION.OJPEG, COMPRESSION.JPEG
_DESCRIPTION, _COLOR_MAP, _PROFILE = 270, 320, 34675
_MEANINGFUL_CODES = {_DESCRIPTION, _COLOR_MAP, _PROFILE, NODATA_CODE, *GEO_CODES}
_MOST_PLANES = 1 << 24


def main_series(file: Any, max_pixels: int) -> Any:
    """The first image that is no preview or mask. Plain pages of one size are its slices."""
    _check_directories(file)
    if file.pages.first.is_dng:
        raise InputError(RAW_PHOTO)
    if _has_stale_description(file):
        notify("ImageJ's description is of more planes than the file has, so it is ignored")
        file.is_imagej = False
    for ome in ome_images(file):  # tifffile lists every plane that is declared.
        planes = tuple(int(ome.get(f"Size{axis}", 1)) for axis in "TZC")
        check_size(planes, min(max_pixels, _MOST_PLANES))
    if any(series.keyframe.photometric == PHOTOMETRIC.CFA for series in file.series):
        raise InputError(RAW_PHOTO)

    images = [series for series in file.series if not series.keyframe.is_mask] or file.series
    first, *others = [series for series in images if not series.keyframe.is_reduced] or images[:1]
    _check_declared_size(file, first)
    page = first.keyframe
    if others and first.kind in ("generic", "shaped"):
        images = [first, *others]
        are_plain = all(s.kind == "generic" or s.shape == s.keyframe.shape for s in images)
        kinds = {(s.keyframe.shape, s.dtype, s.keyframe.photometric) for s in images}
        if are_plain and len(kinds) == 1:
            pages = sorted((page for s in images for page in s), key=lambda page: page.treeindex)
            return tifffile.TiffPageSeries(
                pages, (len(pages), *page.shape), page.dtype, f"I{page.axes}"
            )
        if first.kind == "generic":
            first = tifffile.TiffPageSeries([page], page.shape, page.dtype, page.axes)
    if others:
        note_other_frames()
    return first


def decode(file: Any, series: Any, max_pixels: int, threads: int) -> Array:
    """The series as an array of its shape."""
    page = series.keyframe
    _check_segments(series, max_pixels)
    is_planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    if page.photometric == PHOTOMETRIC.YCBCR and (is_planar or page.compression not in _JPEG):
        planes = [_from_ycbcr(file.filehandle.path, each.index) for each in series]
        values = np.stack(planes)
        return (np.moveaxis(values, -1, 1) if is_planar else values).reshape(series.shape)
    if page.compression == COMPRESSION.LERC:  # tifffile drops the masks that hold NaN and alpha.
        values = np.empty((len(series), *page.shape), page.dtype)
        with (
            Path(file.filehandle.path).open("rb") as source,
            mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            for plane, each in zip(values, series, strict=True):
                plane[...] = imagecodecs.tiff_decode(data, index=each.index).reshape(page.shape)
        return values.reshape(series.shape)

    photometric = page.photometric
    if is_planar and page.compression in _JPEG:  # Or tifffile takes each plane for a colour JPEG
        for each in series:
            each.keyframe.photometric = PHOTOMETRIC.MINISBLACK
    values = series.asarray(maxworkers=threads)
    page.photometric = photometric
    return np.asarray(values).reshape(series.shape)


def _from_ycbcr(path: str, index: int) -> Array:
    with lifted(Image, "MAX_IMAGE_PIXELS", None), Image.open(path, formats=["TIFF"]) as image:
        image.seek(index)
        image.getexif().pop(ORIENTATION, None)
        return np.asarray(image.convert("RGB"))


def _check_directories(file: Any) -> None:
    """tifffile passes over the pages and tags that lie beyond the end of the file."""
    form, handle = file.tiff, file.filehandle
    if not file.pages:
        raise InputError(TRUNCATED)
    handle.seek(file.pages.next_page_offset)
    if handle.read(form.offsetsize) != bytes(form.offsetsize):
        raise InputError(TRUNCATED)
    page = file.pages.first
    handle.seek(page.offset)
    (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    entries = handle.read(count * form.tagsize)
    codes = np.frombuffer(entries, f"{file.byteorder}u2")[:: form.tagsize // 2].tolist()
    if any(code not in page.tags for code in _MEANINGFUL_CODES.intersection(codes)):
        raise InputError(TRUNCATED)


def _has_stale_description(file: Any) -> bool:
    """Programs that take planes out of a stack often copy its description."""
    page = file.pages.first
    if (
        not file.is_imagej
        or file.is_ome
        or file.imagej_metadata.get("images", 1) <= len(file.pages)
    ):
        return False
    # Above 4 GB, ImageJ writes one directory, and then all the planes.
    end = page.dataoffsets[0] + page.nbytes
    has_more = page.is_final and page.offset < end != file.filehandle.size
    return not (has_more and len(file.pages) == 1)


def _check_declared_size(file: Any, series: Any) -> None:
    """Where a description promises more than there is, tifffile gives what it finds."""
    if file.is_imagej and series.kind not in ("imagej", "ome", "mmstack", "shaped"):
        raise InputError(TRUNCATED)
    if any(page is None for page in series.pages if not series.is_truncated):
        raise InputError("some of its planes are missing; it is truncated, or one file of several")


def _check_segments(series: Any, max_pixels: int) -> None:
    page = series.keyframe
    if page.is_tiled:  # A tile is decoded whole, however little of it the image covers.
        check_size(page.tile, max(max_pixels, _MOST_PLANES), page.samplesperpixel)
    if series.dataoffset is not None:
        if series.dataoffset + series.nbytes > page.parent.filehandle.size:
            raise InputError(TRUNCATED)
        return
    if len(series) * page.size < series.size:
        raise InputError(TRUNCATED)
    for each in series:
        ends = list(map(sum, zip(each.dataoffsets, each.databytecounts, strict=False)))
        if len(ends) < math.prod(each.keyframe.chunked) or max(ends) > each.parent.filehandle.size:
            raise InputError(TRUNCATED)
