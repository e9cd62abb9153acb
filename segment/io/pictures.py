"""Encoding PNG, GIF and GeoTIFF. Nothing of the source file is copied but georeferencing."""

import io
import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from segment.arrays import Array
from segment.io.raster import GeoTags

_FRAME_MS, _LAST_FRAME_MS = 200, 1500
_HEADER_BYTES = 33  # A PNG's signature and IHDR chunk, after which Pillow puts the palette


def png(image: Array) -> bytes:
    """Grey, RGB or RGBA at 8 or 16 bits, or a boolean mask as black and white."""
    import imagecodecs

    if image.dtype == bool:
        image = image.view(np.uint8) * np.uint8(255)
    fast = {"level": 1, "strategy": zlib.Z_RLE, "filter": imagecodecs.PNG.FILTER.UP}
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(image), **fast))  # type: ignore[arg-type]


def label_png(labels: Array, palette: Array) -> bytes:
    """Ids that index `palette`, with 0 transparent; above 255 ids, 16-bit grey."""
    if len(palette) > 256:
        return png(labels.astype(np.uint16, copy=False))
    buffer = io.BytesIO()
    image = _indexed(labels, palette)
    image.save(buffer, "PNG", bits=8, transparency=0, compress_level=1, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def with_palette(indexed_png: bytes, palette: Array, has_excluded: bool) -> bytes:
    """A `label_png` in other colours, without compressing its pixels again."""
    (length,) = struct.unpack_from(">I", indexed_png, _HEADER_BYTES)
    chunk = b"PLTE" + palette.tobytes().ljust(length, b"\0")
    start = _HEADER_BYTES + 4
    end = start + len(chunk) + 4 if has_excluded else indexed_png.index(b"IDAT", start + length) - 4
    return indexed_png[:start] + chunk + struct.pack(">I", zlib.crc32(chunk)) + indexed_png[end:]


def write_gif(file: BinaryIO, frames: Iterable[Array], n_frames: int, palette: Array) -> None:
    """Stream label images into a looping GIF. Pillow's `save` would hold them all, and merge twins."""
    for number, labels in enumerate(frames, 1):
        if len(palette) > 256:  # GIF has no more colours, so they repeat.
            labels = np.where(labels, (labels - 1) % 255 + 1, 0)
        image = _indexed(labels, palette[:256])
        if number == 1:
            file.writelines(GifImagePlugin.getheader(image, info={"loop": 0})[0])
        duration = _LAST_FRAME_MS if number == n_frames else _FRAME_MS
        file.writelines(GifImagePlugin.getdata(image, duration=duration, transparency=0))
    file.write(b";")


def write_geotiff(file: BinaryIO, labels: Array, geotags: GeoTags) -> None:
    import tifffile

    nodata = 42113, 2, 0, "0"
    tags = [(*tag, True) for tag in (*geotags, nodata)]
    tifffile.imwrite(file, labels, compression="zlib", metadata=None, extratags=tags)


def _indexed(labels: Array, palette: Array) -> Image.Image:
    image = Image.fromarray(labels.astype(np.uint8, copy=False))
    image.putpalette(palette.tobytes())
    return image
