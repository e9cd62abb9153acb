"""Pillow images as rasters, and the last steps that all pictures share."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile

from segment.arrays import Array
from segment.io.color_tags import profile_of
from segment.io.profiles import as_seen
from segment.io.raster import Raster, Reading, check_size, note_other_frames, split_alpha, upright

ORIENTATION = 0x0112

_FORMATS = "JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF"
_READ_BYTES = 1 << 23
_STRIP_PIXELS = 1 << 18
_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_limits_lock = threading.RLock()


def open_picture(source: Path | BinaryIO, reading: Reading) -> ImageFile.ImageFile:
    """Read a header. Our size limit replaces Pillow's, which is below what phones take."""
    with lifted(Image, "MAX_IMAGE_PIXELS", None):
        image = Image.open(source, formats=_FORMATS)
    try:
        check_size((image.height, image.width), reading.max_pixels)
        if _has_more_content(image):
            note_other_frames()
    except BaseException:
        image.close()
        raise
    image.decodermaxblock = _READ_BYTES  # Each block would wait for the GIL.
    return image


@contextmanager
def lifted(module: object, limit: str, value: int | None) -> Iterator[None]:
    """Change one of Pillow's limits for a moment."""
    with _limits_lock:
        usual = getattr(module, limit)
        setattr(module, limit, value)
        try:
            yield
        finally:
            setattr(module, limit, usual)


def from_pillow(image: Image.Image, reading: Reading) -> Raster:
    image.load()
    mode = "P" if reading.as_stored and image.mode == "P" else _array_mode(image)
    values = _to_array(image, mode, image.getexif().get(ORIENTATION))
    if mode == "LAB":
        values[..., 1:] ^= 0x80  # Pillow gives a and b as signed bytes.
        return Raster(as_seen(values, "lab", None, reading.threads)[0])
    raster = picture(values, mode in ("LA", "RGBA"), image.info, reading)
    return raster._replace(is_lossy=image.format in ("JPEG", "MPO", "AVIF", "HEIF"))


def picture(
    values: Array,
    has_alpha: bool,
    info: Mapping[Any, Any],
    reading: Reading,
    top: int | None = None,
) -> Raster:
    """Finish upright H×W×C `values`. `info` is as Pillow's, and `top` as for `as_seen`."""
    values, alpha = split_alpha(values) if has_alpha else (values, None)
    space, white = _SPACES[values.shape[2]], None
    if not reading.as_stored:
        values, white = as_seen(values, space, profile_of(info, space), reading.threads, top)
    elif space == "cmyk":  # No ink is white, whatever the profile.
        values, white = as_seen(values, space, None, reading.threads, top)
    if alpha is not None and reading.alpha is False:
        values, alpha = np.dstack([values, alpha]), None
    return Raster(values, alpha, white=white)


def _has_more_content(image: Image.Image) -> bool:
    if image.format == "MPO":  # Phones store previews and gain maps as further frames.
        entries = getattr(image, "mpinfo", {})[0xB002][1:]
        return any(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in entries)
    return bool(getattr(image, "is_animated", False))


def _array_mode(image: Image.Image) -> str:
    if image.mode in ("CMYK", "LAB", "I", "F") or image.mode.startswith("I;16"):
        return image.mode
    colors = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return colors + "A" * image.has_transparency_data


def _to_array(image: Image.Image, mode: str, orientation: object) -> Array:
    """Copy in strips, which stay in the cache; in one piece, Pillow makes two more full copies."""
    width, height = image.size
    sample = np.atleast_3d(np.asarray(Image.new(mode, (1, 1))))
    is_turned = orientation in (5, 6, 7, 8)
    shape = (width, height) if is_turned else (height, width)
    values = np.empty((*shape, sample.shape[2]), sample.dtype.newbyteorder("="))
    # Orientations 6 and 8 undo each other, and the rest undo themselves.
    stored = upright(values, {6: 8, 8: 6}.get(orientation, orientation))  # type: ignore[call-overload]
    rows = max(1, _STRIP_PIXELS // max(width, 1))
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        strip = strip if strip.mode == mode else strip.convert(mode)
        target = stored[top : top + rows]
        if orientation in _TURNS:  # Pillow turns whole pixels, many times faster than NumPy.
            strip, target = strip.transpose(_TURNS[orientation]), upright(target, orientation)
        target[...] = np.atleast_3d(np.asarray(strip))
    return values
