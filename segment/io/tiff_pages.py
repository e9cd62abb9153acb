"""The structure of a TIFF: finding its image, checking and decoding it, and naming its axes."""

import math
import mmap
import struct
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from segment.arrays import Array
from segment.errors import InputError
from segment.io.geotags import GEO_CODES
from segment.io.photos import ORIENTATION, pillow_limit
from segment.io.raster import RAW_PHOTO, TRUNCATED, DecodeOptions, check_size, note_other_frames
from segment.notices import notify

_JPEG = COMPRESSION.OJPEG, COMPRESSION.JPEG
_DESCRIPTION, _COLOR_MAP, _PROFILE = 270, 320, 34675
_MEANINGFUL_CODES = {_DESCRIPTION, _COLOR_MAP, _PROFILE, *GEO_CODES}
_MOST_PLANES = 1 << 24

_CHANNELS = "CES"  # tifffile's letters for channels, wavelengths and the samples of a pixel
_UNNAMED = "QI"
_MOST_COLUMNS_AS_BANDS = 32


def main_series(file: Any, max_pixels: int) -> Any:
    """Return the first tifffile series that is not a preview or a mask.

    Plain pages that all have one size become the slices of one series.
    """
    _check_directories(file)
    if file.pages.first.is_dng:
        raise InputError(RAW_PHOTO)
    if _has_stale_description(file):
        notify("ImageJ's description is of more planes than the file has, so it is ignored")
        file.is_imagej = False
    _check_companions(file)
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
    """Return the series as an array of its own shape, also where tifffile cannot decode it."""
    page = series.keyframe
    check_segments(series, max_pixels)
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
    """Return one YCbCr page as (H, W, 3) RGB, decoded by Pillow and not yet turned upright."""
    with pillow_limit(Image, "MAX_IMAGE_PIXELS", None), Image.open(path, formats=["TIFF"]) as image:
        image.seek(index)
        image.getexif().pop(ORIENTATION, None)
        return np.asarray(image.convert("RGB"))


def _check_directories(file: Any) -> None:
    """Raise `InputError` if pages or tags lie beyond the file's end. tifffile skips them."""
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
    """Return whether the ImageJ description counts more planes than the file was written with.

    Programs that take planes out of a stack often copy its description.
    """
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
    """Raise `InputError` if declared planes are missing, which tifffile would ignore."""
    if file.is_imagej and series.kind not in ("imagej", "ome", "mmstack", "shaped"):
        raise InputError(TRUNCATED)
    if any(page is None for page in series.pages if not series.is_truncated):
        raise InputError("some of its planes are missing; it is truncated, or one file of several")


def check_segments(series: Any, max_pixels: int) -> None:
    """Raise `InputError` if a strip or tile is missing or cut short, or a tile is too large."""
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


def roles_of(series: Any, options: DecodeOptions) -> str:
    """Return a letter for each axis of a series: t, z, y, x, c for channels, or - to drop it."""
    names, shape, channel_axis = series.axes.upper(), series.shape, options.channel_axis
    if channel_axis == "auto":
        is_narrow = shape[-1] <= _MOST_COLUMNS_AS_BANDS and shape[-1] < min(shape[-3:-1], default=0)
        if names.endswith("QYX") and is_narrow and not options.stack_axis:
            names = names[:-3] + "YXS"  # An H×W×C array, which tifffile writes row by row
        roles = ["c" if name in _CHANNELS else "" for name in names]
    elif channel_axis is None or -len(shape) <= int(channel_axis) < len(shape):
        roles = [""] * len(shape)
        if channel_axis is not None:
            roles[int(channel_axis)] = "c"
    else:
        raise InputError(f"channel_axis is {channel_axis}, but shape {shape} has no such axis")

    rest = [axis for axis, role in enumerate(roles) if not role]
    left = "".join(names[axis] for axis in rest)
    if len(rest) < 2:
        raise InputError(f"without its channels, shape {shape} is not an image's")
    if not ({"X", "Y"} <= set(left) and (channel_axis == "auto" or left[-1] in "TZYX")):
        plane = {rest[-2]: "Y", rest[-1]: "X"}
        names = "".join(plane.get(axis, "Q") for axis in range(len(shape)))
    for axis in rest:
        if names[axis] in "TZ" and shape[axis] == 1:
            roles[axis] = "-"
        elif names[axis] in "TZYX" and names[axis].lower() not in roles:
            roles[axis] = names[axis].lower()

    unclear = [axis for axis in reversed(rest) if not roles[axis] and shape[axis] > 1]
    free = [role for role in "zt" if role not in roles]
    are_slices = len(unclear) == 1 and (
        options.stack_axis or (names[unclear[0]] in _UNNAMED and "z" in free)
    )
    if len(unclear) > len(free) or (unclear and channel_axis == "auto" and not are_slices):
        raise InputError(
            f"the file does not say which axes of {shape} are time, depth and channels; "
            "give --channel-axis (channel_axis), which is none if it is grey"
        )
    for axis, role in zip(unclear, free, strict=False):
        roles[axis] = role
    return "".join(role or "-" for role in roles)


def ome_images(file: Any) -> list[dict[str, str]]:
    """Return the attributes of each image that an OME-TIFF declares."""
    return [pixels.attrib for pixels in _ome_xml(file).iterfind(".//{*}Pixels")]


def _check_companions(file: Any) -> None:
    """Raise `InputError` if an OME-TIFF takes planes from outside its own folder."""
    root = _ome_xml(file)
    for part in root.iterfind(".//*[@FileName]"):
        name, is_itself = part.attrib["FileName"], part.text == root.get("UUID", "")
        if part.tag.endswith("UUID") and not is_itself and PureWindowsPath(name).name != name:
            raise InputError("it takes planes from a file in another folder, which is not opened")


def _ome_xml(file: Any) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(file.ome_metadata or "<none/>")
    except ElementTree.ParseError as error:
        raise ValueError("its OME-XML cannot be read") from error
