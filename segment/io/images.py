"""The one reader of image files and Pillow images."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError

from segment.arrays import Array
from segment.errors import InputError, SegmentError
from segment.io.profiles import to_srgb
from segment.io.raster import Raster, Reading, check_size, note_other_frames, split_alpha, upright

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_FORMATS = "JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF"
_TIFF_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_HEIF_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"
_ORIENTATION = 0x0112
_READ_BYTES = 1 << 23
_STRIP_PIXELS = 1 << 18
_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
_pillow_limit_lock = threading.Lock()


def read_image(path: Path, reading: Reading) -> Raster:
    """Read the first frame of a file."""
    max_pixels, keep_alpha, threads = (
        reading.max_pixels,
        reading.alpha is not False,
        reading.threads,
    )
    try:
        with path.open("rb") as file:
            head = file.read(64)
        if not head:
            raise InputError("the file is empty")
        if head.startswith(_TIFF_MAGIC):
            from segment.io.tiff import read_tiff

            return read_tiff(path, max_pixels, keep_alpha, threads, reading.as_stored)
        if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avif" not in head:
            raster = _read_heif(path, max_pixels, threads)
        else:
            raster = _read_common(path, max_pixels, threads, reading.as_stored)
        return raster if keep_alpha else alpha_as_band(raster)
    except (SegmentError, MemoryError, Warning):
        raise
    except UnidentifiedImageError:
        raise InputError("not a JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP or TIFF image") from None
    except Exception as error:  # Decoders report a damaged file with every kind of exception.
        cause = getattr(error, "strerror", None)
        raise InputError(cause or f"the image is damaged ({error}); export it again") from error


def from_pillow(image: Image.Image, reading: Reading) -> Raster:
    if reading.as_stored and image.mode == "P":
        return _indices(image)
    raster = _from_pillow(image, reading.threads)
    return alpha_as_band(raster) if reading.alpha is False else raster


def _indices(image: Image.Image) -> Raster:
    return Raster(_to_array(image, "P", image.getexif().get(_ORIENTATION)))


def _from_pillow(image: Image.Image, threads: int) -> Raster:
    image.load()
    orientation, profile = image.getexif().get(_ORIENTATION), image.info.get("icc_profile")
    mode = _array_mode(image)
    values = _to_array(image, mode, orientation)
    if mode == "LAB":
        values[..., 1:] ^= 0x80  # Pillow gives a and b as signed bytes.
        return Raster(to_srgb(values, "lab", None, threads))
    raster = _finish(values, mode in ("LA", "RGBA"), profile, threads)
    return raster._replace(is_lossy=image.format in ("JPEG", "MPO"))


def alpha_as_band(raster: Raster) -> Raster:
    if raster.alpha is None:
        return raster
    return raster._replace(values=np.dstack([raster.values, raster.alpha]), alpha=None)


def _read_common(path: Path, max_pixels: int, threads: int, as_stored: bool) -> Raster:
    with _no_pillow_limit():
        image = Image.open(path, formats=_FORMATS)
    with image:
        check_size(*image.size, max_pixels)
        image.decodermaxblock = _READ_BYTES  # Each block would wait for the GIL.
        if _has_more_content(image):
            note_other_frames()
        if as_stored and image.mode == "P":
            return _indices(image)
        values = _decode_at_full_depth(image, path) if image.format in ("PNG", "AVIF") else None
        if values is None:
            return _from_pillow(image, threads)
        values = upright(values, Image.Image.getexif(image).get(_ORIENTATION))
        return _finish(values, values.shape[2] in (2, 4), image.info.get("icc_profile"), threads)


def _decode_at_full_depth(image: Image.Image, path: Path) -> Array | None:
    """Decode what Pillow would cut to 8 bits, or whose colour key it would miss."""
    data = path.read_bytes()
    if image.format == "PNG":
        if b"eXIf" in data:
            image.getexif()  # It may follow the pixels, where opening does not look.
        return np.atleast_3d(imagecodecs.png_decode(data))
    configuration = data.partition(b"av1C")[2][:3]
    if len(configuration) < 3 or not configuration[2] & 0x40:
        return None
    # Spread over all 16 bits, which is what colour profiles and alpha take as full scale.
    brightest = 4095 if configuration[2] & 0x20 else 1023
    values = np.atleast_3d(imagecodecs.avif_decode(data, index=0))
    return np.asarray(values * np.uint32(65535) // brightest, np.uint16)


def _read_heif(path: Path, max_pixels: int, threads: int) -> Raster:
    if not find_spec("pillow_heif"):
        raise InputError("reading HEIC needs the heif extra: pip install pillow-heif")
    import pillow_heif

    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)  # It decodes upright.
    check_size(file.size[0], file.size[1], max_pixels)
    if len(file) > 1:
        note_other_frames()
    values = np.atleast_3d(np.array(file))[:, : file.size[0]]
    return _finish(values, file.has_alpha, file.info.get("icc_profile"), threads)


def _finish(values: Array, has_alpha: bool, profile: bytes | None, threads: int) -> Raster:
    values, alpha = split_alpha(values) if has_alpha else (values, None)
    return Raster(to_srgb(values, _SPACES[values.shape[2]], profile, threads), alpha)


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


_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def _no_pillow_limit() -> Iterator[None]:
    """Lift Pillow's own size limit while a header is read: it is below what phones take."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit
