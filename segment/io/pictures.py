"""Encoding PNG and GIF. Nothing of the source file is copied."""

import struct
import zlib
from collections.abc import Callable, Iterable
from typing import BinaryIO, cast

import imagecodecs
import numpy as np
from PIL import Image

from segment.arrays import Array
from segment.io.writing import Writer, bytes_writer

_FRAME_MS, _LAST_FRAME_MS = 200, 1500
_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def png(image: Array) -> bytes:
    """Grey, RGB or RGBA at 8 or 16 bits, or a boolean mask as black and white."""
    if image.dtype == bool:
        image = image.view(np.uint8) * np.uint8(255)
    fast = {"level": 1, "strategy": zlib.Z_RLE, "filter": imagecodecs.PNG.FILTER.UP}
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(image), **fast))


def png_writer(make: Callable[[], Array]) -> Writer:
    return bytes_writer(lambda: png(make()))


class LabelPng:
    """Ids that index a palette. They are compressed once, however many palettes they get."""

    def __init__(self, labels: Array) -> None:
        rows = np.zeros((labels.shape[0], 1 + labels.shape[1]), np.uint8)  # 0 is "not filtered".
        rows[:, 1:] = labels
        self._header = struct.pack(">IIBBBBB", labels.shape[1], labels.shape[0], 8, 3, 0, 0, 0)
        self._data = _chunk(b"IDAT", bytes(imagecodecs.deflate_encode(cast(bytes, rows), level=1)))

    def in_colors(self, palette: Array, has_excluded: bool = True) -> bytes:
        chunks = _chunk(b"IHDR", self._header), _chunk(b"PLTE", palette.tobytes())
        transparency = _chunk(b"tRNS", b"\0") if has_excluded else b""
        return b"".join([_SIGNATURE, *chunks, transparency, self._data, _chunk(b"IEND", b"")])


def label_png(labels: Array, palette: Array) -> bytes:
    """Ids that index `palette`, with 0 transparent; above 255 ids, 16-bit grey."""
    if len(palette) > 256:
        return png(labels.astype(np.uint16, copy=False))
    return LabelPng(labels).in_colors(palette)


def write_gif(file: BinaryIO, frames: Iterable[Array], n_frames: int, palette: Array) -> None:
    """Stream label images into a looping GIF; Pillow's `save` holds them all, and merges twins."""
    from PIL import GifImagePlugin

    for number, labels in enumerate(frames, 1):
        if len(palette) > 256:  # GIF has no more colours, so they repeat.
            labels = np.where(labels, (labels - 1) % 255 + 1, 0)
        image = Image.fromarray(labels.astype(np.uint8, copy=False))
        image.putpalette(palette[:256].tobytes())
        if number == 1:
            file.writelines(GifImagePlugin.getheader(image, info={"loop": 0})[0])
        duration = _LAST_FRAME_MS if number == n_frames else _FRAME_MS
        file.writelines(GifImagePlugin.getdata(image, duration=duration, transparency=0))
    file.write(b";")


def _chunk(kind: bytes, data: bytes) -> bytes:
    return b"".join(
        [
            struct.pack(">I", len(data)),
            kind,
            data,
            struct.pack(">I", zlib.crc32(data, zlib.crc32(kind))),
        ]
    )
