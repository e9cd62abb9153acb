"""Picture files: by Pillow, but for the depths and tags that it would lose."""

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
from segment.io.profiles import as_seen, profile_of, spread
from segment.io.raster import (
    TRUNCATED,
    DecodeOptions,
    Raster,
    check_size,
    note_other_frames,
    split_alpha,
    upright,
)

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


def open_picture(source: Path | BinaryIO, reading: DecodeOptions) -> ImageFile.ImageFile:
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


def from_pillow(image: Image.Image, reading: DecodeOptions) -> Raster:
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
    reading: DecodeOptions,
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


_HEIF_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PNM_HEADER = rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,10})" * 3 + rb"\s"


def read_photo(path: Path, head: bytes, reading: DecodeOptions) -> tuple[Raster, bool]:
    """Read the first frame of a file that starts with `head`, and say if it had to be turned."""
    if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avif" not in head[:64]:
        return _heif(path, reading), False
    if head.startswith(b"\x89PNG"):
        return _png(path.read_bytes(), reading)
    if head.startswith(b"\xff\xd8") and (position := _unusual_jpeg_precision(path)):
        return _deep_jpeg(path.read_bytes(), position, reading)
    if head.startswith(b"P") and (header := re.match(_PNM_HEADER, head)) and header[4] != b"255":
        return _pnm(path, header, reading), False
    with open_picture(path, reading) as image:
        if image.format == "AVIF":
            raster = _avif(image, path.read_bytes(), reading)
        else:
            raster = from_pillow(image, reading)
        if image.format == "WEBP":
            with path.open("rb") as file:
                raster = raster._replace(is_lossy=_is_lossy_webp(file))
        return raster, _orientation(image) != 1


def _orientation(image: Image.Image) -> object:
    return Image.Image.getexif(image).get(ORIENTATION, 1)  # PNG's own method decodes the pixels.


def _finish(
    values: Array, image: Image.Image, reading: DecodeOptions, top: int | None = None
) -> Raster:
    values = upright(np.atleast_3d(values), _orientation(image))
    has_alpha = values.shape[2] in (2, 4) and image.mode != "CMYK"
    return picture(values, has_alpha, image.info, reading, top)


def _png(data: bytes, reading: DecodeOptions) -> tuple[Raster, bool]:
    from PIL import PngImagePlugin

    chunks = _png_chunks(data)
    with lifted(PngImagePlugin, "MAX_TEXT_CHUNK", PngImagePlugin.MAX_TEXT_MEMORY):
        image = open_picture(io.BytesIO(data), reading)
        if b"eXIf" in chunks:  # It may follow the pixels, where opening does not look.
            image.info["exif"] = bytes(chunks[b"eXIf"])
        if reading.as_stored and image.mode == "P":
            return from_pillow(image, reading), _orientation(image) != 1
    if len(chunks.get(b"cICP", b"")) == 4:
        image.info |= {"cicp": tuple(chunks[b"cICP"]), "icc_profile": None}
    values = np.atleast_3d(imagecodecs.png_decode(data))
    if reading.as_stored and (bits := chunks[b"IHDR"][8]) < 8:
        values[..., 0] >>= 8 - bits
    return _finish(values, image, reading), _orientation(image) != 1


def _png_chunks(data: bytes) -> dict[bytes, memoryview]:
    """Damage must be found here: the decoder never frees the pixels of a file that it gives up."""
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


def _avif(image: Image.Image, data: bytes, reading: DecodeOptions) -> Raster:
    boxes = data.partition(b"mdat")[0]
    if len(codes := boxes.partition(b"colrnclx")[2][:4]) == 4:
        image.info["cicp"] = struct.unpack(">HH", codes)
    configuration = data.partition(b"av1C")[2][:3]
    if len(configuration) < 3 or not configuration[2] & 0x40:
        return from_pillow(image, reading)
    bits = 12 if configuration[2] & 0x20 else 10
    values = _sixteen_bits(imagecodecs.avif_decode(data, index=0), bits, reading)
    return _finish(values, image, reading)._replace(is_lossy=True)


def _heif(path: Path, reading: DecodeOptions) -> Raster:
    if not find_spec("pillow_heif"):
        raise InputError("reading HEIC needs the heif extra: pip install pillow-heif")
    import pillow_heif

    # It decodes upright.
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(file.size[::-1], reading.max_pixels)
    if len(file) > 1:
        note_other_frames()
    values = np.atleast_3d(np.array(file))[:, : file.size[0]]
    values = _sixteen_bits(values, file.info["bit_depth"], reading)
    return picture(values, file.has_alpha, file.info, reading)._replace(is_lossy=True)


def _sixteen_bits(values: Array, bits: int, reading: DecodeOptions) -> Array:
    return values if bits <= 8 or reading.as_stored else spread(values, 2**bits - 1, np.uint16)


def _unusual_jpeg_precision(path: Path) -> int | None:
    """Where the file states its bits per sample, unless they are 8."""
    with path.open("rb") as file:
        position = 2
        while file.seek(position) and len(start := file.read(5)) == 5 and start[0] == 0xFF:
            if start[1] in _JPEG_FRAMES:
                return None if start[4] == 8 else position + 4
            position += 1 if start[1] == 0xFF else 2 + int.from_bytes(start[2:4])
    return None


def _deep_jpeg(data: bytes, position: int, reading: DecodeOptions) -> tuple[Raster, bool]:
    if data.find(b"\xff\xd9", position) < 0:
        raise InputError(TRUNCATED)
    # Pillow reads the size and the tags, but only of what claims to have 8 bits.
    image = open_picture(io.BytesIO(data[:position] + b"\x08" + data[position + 1 :]), reading)
    raster = _finish(imagecodecs.jpeg8_decode(data), image, reading, 2 ** data[position] - 1)
    is_lossless = data[position - 3] & 3 == 3
    return raster._replace(is_lossy=not is_lossless), _orientation(image) != 1


def _pnm(path: Path, header: re.Match[bytes], reading: DecodeOptions) -> Raster:
    """Pillow would scale the values, and cut colours to 8 bits."""
    kind, width, height, top = map(int, header.groups())
    check_size((height, width), reading.max_pixels)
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
    return picture(values.astype(dtype).reshape(height, width, -1), False, {}, reading, top)


def _is_lossy_webp(file: BinaryIO) -> bool:
    file.seek(12)
    while (start := file.read(8)) and start[:4] not in (b"VP8 ", b"VP8L"):
        length = 16 if start[:4] == b"ANMF" else int.from_bytes(start[4:], "little")
        file.seek(length + length % 2, io.SEEK_CUR)
    return start[:4] == b"VP8 "
