"""Reading JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP and PNM files, and Pillow images.

Pillow decodes them, except where it would lose bit depth or colour tags.
"""

import io
import re
import struct
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import Image, ImageFile

from segment.arrays import Array
from segment.errors import InputError
from segment.io.profiles import profile_of, rescale_levels, to_srgb
from segment.io.raster import (
    TRUNCATED,
    DecodeOptions,
    Geometry,
    Raster,
    check_size,
    note_other_frames,
    split_alpha,
    upright,
    upright_dpi,
)

ORIENTATION, _X_RESOLUTION = 0x0112, 0x011A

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

HEIF_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PNM_HEADER = rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,10})" * 3 + rb"\s"


def read_photo(path: Path, head: bytes, options: DecodeOptions) -> tuple[Raster, object]:
    """Return the upright first frame of a file that starts with `head`, and its orientation."""
    if head[4:8] == b"ftyp" and head[8:12] in HEIF_BRANDS and b"avif" not in head[:64]:
        return _heif(path, options), 1
    if head.startswith(b"\x89PNG"):
        return _png(path.read_bytes(), options)
    if head.startswith(b"\xff\xd8") and (position := _unusual_jpeg_precision(path)):
        return _deep_jpeg(path.read_bytes(), position, options)
    if head.startswith(b"P") and (header := re.match(_PNM_HEADER, head)) and header[4] != b"255":
        return _pnm(path, header, options), 1
    with open_picture(path, options) as image:
        if image.format == "AVIF":
            raster = _avif(image, path.read_bytes(), options)
        else:
            raster = from_pillow(image, options)
        if image.format == "WEBP":
            with path.open("rb") as file:
                raster = raster._replace(is_lossy=_is_lossy_webp(file))
        return raster, _orientation(image)


def open_picture(source: Path | BinaryIO, options: DecodeOptions) -> ImageFile.ImageFile:
    """Return a Pillow image of which only the header has been read and its size checked.

    Our limit on size replaces Pillow's, which is below what phones take.
    """
    with pillow_limit(Image, "MAX_IMAGE_PIXELS", None):
        image = Image.open(source, formats=_FORMATS)
    try:
        check_size((image.height, image.width), options.max_pixels)
        if _has_more_content(image):
            note_other_frames()
    except BaseException:
        image.close()
        raise
    image.decodermaxblock = _READ_BYTES  # Each block would wait for the GIL.
    return image


@contextmanager
def pillow_limit(module: object, limit: str, value: int | None) -> Iterator[None]:
    """Set one of Pillow's global limits for the length of a `with` block."""
    with _limits_lock:
        usual = getattr(module, limit)
        setattr(module, limit, value)
        try:
            yield
        finally:
            setattr(module, limit, usual)


def from_pillow(image: Image.Image, options: DecodeOptions) -> Raster:
    """Return a Pillow image as a raster."""
    image.load()
    mode = "P" if options.as_stored and image.mode == "P" else _array_mode(image)
    values = _to_array(image, mode, image.getexif().get(ORIENTATION))
    if mode == "LAB":
        values[..., 1:] ^= 0x80  # Pillow gives a and b as signed bytes.
        return Raster(to_srgb(values, "lab", None, options.threads)[0])
    raster = picture_raster(values, mode in ("LA", "RGBA"), image.info, options)
    is_lossy = image.format in ("JPEG", "MPO", "AVIF", "HEIF")
    return raster._replace(geometry=_geometry(image), is_lossy=is_lossy)


def picture_raster(
    values: Array,
    has_alpha: bool,
    info: Mapping[Any, Any],
    options: DecodeOptions,
    top: int | None = None,
) -> Raster:
    """Return upright (H, W, C) `values` as a raster, with alpha split off and colours in sRGB.

    `info` is like Pillow's `Image.info`, and `top` is as for `to_srgb`.
    """
    values, alpha = split_alpha(values) if has_alpha else (values, None)
    space, white = _SPACES[values.shape[2]], None
    if not options.as_stored:
        values, white = to_srgb(values, space, profile_of(info, space), options.threads, top)
    elif space == "cmyk":  # No ink is white, whatever the profile.
        values, white = to_srgb(values, space, None, options.threads, top)
    if alpha is not None and options.alpha is False:
        values, alpha = np.dstack([values, alpha]), None
    return Raster(values, alpha, white=white)


def _has_more_content(image: Image.Image) -> bool:
    """Return whether the file has further frames that are more than previews."""
    if image.format == "MPO":  # Phones store previews and gain maps as further frames.
        entries = getattr(image, "mpinfo", {})[0xB002][1:]
        return any(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in entries)
    return bool(getattr(image, "is_animated", False))


def _array_mode(image: Image.Image) -> str:
    """Return the Pillow mode in which to read the image's pixels."""
    if image.mode in ("CMYK", "LAB", "I", "F") or image.mode.startswith("I;16"):
        return image.mode
    colors = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return colors + "A" * image.has_transparency_data


def _to_array(image: Image.Image, mode: str, orientation: object) -> Array:
    """Return the image as an upright (H, W, C) array in this `mode`.

    It is copied in strips, which stay in the cache. In one piece, Pillow would make two more
    copies.
    """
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


def _orientation(image: Image.Image) -> object:
    return Image.Image.getexif(image).get(ORIENTATION, 1)  # PNG's own method decodes the pixels.


def _upright_raster(
    values: Array, image: Image.Image, options: DecodeOptions, top: int | None = None
) -> Raster:
    """Return values from another decoder as a raster, by the tags that Pillow read into `image`."""
    values = upright(np.atleast_3d(values), _orientation(image))
    has_alpha = values.shape[2] in (2, 4) and image.mode != "CMYK"
    raster = picture_raster(values, has_alpha, image.info, options, top)
    return raster._replace(geometry=_geometry(image))


def _geometry(image: Image.Image) -> Geometry:
    """Return a picture's geometry, which is only its dpi."""
    # For a JPEG that states none, Pillow makes up 72.
    is_stated = image.format not in ("JPEG", "MPO") or image.info.get("jfif_unit") in (1, 2)
    is_stated = is_stated or _X_RESOLUTION in image.getexif()
    dpi = image.info.get("dpi") if is_stated else None
    return Geometry(dpi=upright_dpi(dpi, _orientation(image)))


def _png(data: bytes, options: DecodeOptions) -> tuple[Raster, object]:
    """Return a PNG at its full bit depth, and the orientation that turned it."""
    from PIL import PngImagePlugin

    chunks = _png_chunks(data)
    with pillow_limit(PngImagePlugin, "MAX_TEXT_CHUNK", PngImagePlugin.MAX_TEXT_MEMORY):
        image = open_picture(io.BytesIO(data), options)
        if b"eXIf" in chunks:  # It may follow the pixels, where opening does not look.
            image.info["exif"] = bytes(chunks[b"eXIf"])
        if options.as_stored and image.mode == "P":
            return from_pillow(image, options), _orientation(image)
    if len(chunks.get(b"cICP", b"")) == 4:
        image.info |= {"cicp": tuple(chunks[b"cICP"]), "icc_profile": None}
    values = np.atleast_3d(imagecodecs.png_decode(data))
    if options.as_stored and (bits := chunks[b"IHDR"][8]) < 8:
        values[..., 0] >>= 8 - bits
    return _upright_raster(values, image, options), _orientation(image)


def _png_chunks(data: bytes) -> dict[bytes, memoryview]:
    """Return the data of the first chunk of each type, after checking the pixels' checksums.

    Damage must be found here, because the decoder leaks memory when it fails.
    """
    chunks: dict[bytes, memoryview] = {}
    rest = memoryview(data)[8:]
    while b"IEND" not in chunks:
        end = 8 + int.from_bytes(rest[:4])
        if end + 4 > len(rest):
            raise InputError(TRUNCATED)
        kind = bytes(rest[4:8])
        is_whole = zlib.crc32(rest[4:end]) == int.from_bytes(rest[end : end + 4])
        if not kind.isalpha() or (kind == b"IDAT" and not is_whole):
            raise ValueError("a checksum is wrong")
        chunks.setdefault(kind, rest[8:end])
        rest = rest[end + 4 :]
    return chunks


def _avif(image: Image.Image, data: bytes, options: DecodeOptions) -> Raster:
    """Return an AVIF image, as 16 bits if it has 10 or 12."""
    boxes = data.partition(b"mdat")[0]
    if len(codes := boxes.partition(b"colrnclx")[2][:4]) == 4:
        image.info["cicp"] = struct.unpack(">HH", codes)
    configuration = data.partition(b"av1C")[2][:3]
    if len(configuration) < 3 or not configuration[2] & 0x40:
        return from_pillow(image, options)
    bits = 12 if configuration[2] & 0x20 else 10
    values = _sixteen_bits(imagecodecs.avif_decode(data, index=0), bits, options)
    return _upright_raster(values, image, options)._replace(is_lossy=True)


def _heif(path: Path, options: DecodeOptions) -> Raster:
    if not find_spec("pillow_heif"):
        raise InputError("reading HEIC needs the heif extra: pip install pillow-heif")
    import pillow_heif

    # It decodes upright.
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(file.size[::-1], options.max_pixels)
    if len(file) > 1:
        note_other_frames()
    values = np.atleast_3d(np.array(file))[:, : file.size[0]]
    values = _sixteen_bits(values, file.info["bit_depth"], options)
    return picture_raster(values, file.has_alpha, file.info, options)._replace(is_lossy=True)


def _sixteen_bits(values: Array, bits: int, options: DecodeOptions) -> Array:
    return (
        values if bits <= 8 or options.as_stored else rescale_levels(values, 2**bits - 1, np.uint16)
    )


def _unusual_jpeg_precision(path: Path) -> int | None:
    """Return the offset of the byte that holds a JPEG's bits per sample, or None if they are 8."""
    with path.open("rb") as file:
        position = 2
        while file.seek(position) and len(start := file.read(5)) == 5 and start[0] == 0xFF:
            if start[1] in _JPEG_FRAMES:
                return None if start[4] == 8 else position + 4
            position += 1 if start[1] == 0xFF else 2 + int.from_bytes(start[2:4])
    return None


def _deep_jpeg(data: bytes, position: int, options: DecodeOptions) -> tuple[Raster, object]:
    """Return a JPEG that does not have 8 bits per sample, and the orientation that turned it."""
    if data.find(b"\xff\xd9", position) < 0:
        raise InputError(TRUNCATED)
    # Pillow reads the size and the tags, but only of what claims to have 8 bits.
    image = open_picture(io.BytesIO(data[:position] + b"\x08" + data[position + 1 :]), options)
    raster = _upright_raster(
        imagecodecs.jpeg8_decode(data), image, options, 2 ** data[position] - 1
    )
    is_lossless = data[position - 3] & 3 == 3
    return raster._replace(is_lossy=not is_lossless), _orientation(image)


def _pnm(path: Path, header: re.Match[bytes], options: DecodeOptions) -> Raster:
    """Return a PGM or PPM whose maximum is not 255, which Pillow would rescale."""
    kind, width, height, top = map(int, header.groups())
    check_size((height, width), options.max_pixels)
    if not 0 < top < 65536:
        raise ValueError(f"its maximum is {top}")
    count = height * width * (3 if kind in (3, 6) else 1)
    dtype = np.dtype(np.uint16 if top > 255 else np.uint8)
    body = path.read_bytes()[header.end() :]
    values: Any
    if kind in (2, 3):
        words = re.sub(rb"#[^\r\n]*", b"", body).split()
        values = np.fromiter(map(int, words[:count]), dtype)
    else:
        values = np.frombuffer(
            body, dtype.newbyteorder(">"), min(count, len(body) // dtype.itemsize)
        )
    if len(values) < count:
        raise InputError(TRUNCATED)
    return picture_raster(values.astype(dtype).reshape(height, width, -1), False, {}, options, top)


def _is_lossy_webp(file: BinaryIO) -> bool:
    file.seek(12)
    while (start := file.read(8)) and start[:4] not in (b"VP8 ", b"VP8L"):
        length = 16 if start[:4] == b"ANMF" else int.from_bytes(start[4:], "little")
        file.seek(length + length % 2, io.SEEK_CUR)
    return start[:4] == b"VP8 "
