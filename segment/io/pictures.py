"""Encoding PNG and GIF. Of the source file's metadata, only the dpi is copied."""

import io
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import BinaryIO, cast

import imagecodecs
import numpy as np
from PIL import Image

from segment.arrays import Array
from segment.io.raster import Geometry
from segment.io.writing import Writer, bytes_writer

_REST_MS = 1500  # A GIF stays this much longer on its first frame and its last.
_KEEP = 1  # A frame of a GIF stays, under the next.
_EXACT_COLORS = 72
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES, _INDEXED = {1: 0, 3: 2, 4: 6}, 3  # The first are by the number of channels.
_SIZE_OFFSET, _HEADER_BYTES = 16, 33
_FILTER_UP = 2
_CHUNK_BYTES = 1 << 20


def png(image: Array) -> bytes:
    """Return the PNG file of an (H, W) or (H, W, 3 or 4) image of 8 or 16 bits, or of a mask.

    libpng would take twice as long, for a larger file, because it cannot use libdeflate.
    """
    if image.dtype == bool:
        image = image.view(np.uint8) * np.uint8(255)
    stored = np.ascontiguousarray(image, image.dtype.newbyteorder(">"))
    rows = stored.reshape(len(image), -1).view(np.uint8)
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _FILTER_UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = _header(image, _COLOR_TYPES[image[0, 0].size])
    return b"".join([header, *_data_chunks(filtered), _chunk(b"IEND", b"")])


def png_writer(make: Callable[[], Array]) -> Writer:
    """Return a writer of the PNG of `make()`, which is only called when the file is written."""
    return bytes_writer(lambda: png(make()))


def with_dpi(
    files: dict[str, Writer], geometry: Geometry, shape: Sequence[int]
) -> dict[str, Writer]:
    """Return the writers, such that each PNG of the image's (H, W) `shape` states its dpi."""
    if not geometry.dpi:
        return files
    per_metre = (round(dots / 0.0254) for dots in geometry.dpi)
    resolution = _chunk(b"pHYs", struct.pack(">IIB", *per_metre, 1))

    def write_with_dpi(write: Writer, file: BinaryIO) -> None:
        write(buffer := io.BytesIO())
        data = buffer.getbuffer()
        is_full_size = struct.unpack_from(">II", data, _SIZE_OFFSET)[::-1] == tuple(shape)
        added = resolution if is_full_size else b""
        file.writelines([data[:_HEADER_BYTES], added, data[_HEADER_BYTES:]])

    # A figure has a dpi of its own.
    names = [name for name in files if name.endswith(".png") and not name.startswith("figure")]
    return files | {name: partial(write_with_dpi, files[name]) for name in names}


class LabelPng:
    """A label image as an indexed PNG. It is compressed once, however many palettes it is given."""

    def __init__(self, labels: Array) -> None:
        rows = np.zeros((labels.shape[0], 1 + labels.shape[1]), np.uint8)  # 0 is "not filtered".
        rows[:, 1:] = labels
        self._header, self._data = _header(rows[:, 1:], _INDEXED), _data_chunks(rows)

    def in_colors(self, palette: Array, has_excluded: bool = True) -> bytes:
        """Return the PNG file with this (n, 3) palette. With `has_excluded`, 0 is transparent."""
        colors = _chunk(b"PLTE", palette.tobytes())
        transparency = _chunk(b"tRNS", b"\0") if has_excluded else b""
        return b"".join([self._header, colors, transparency, *self._data, _chunk(b"IEND", b"")])


def label_png(labels: Array, palette: Array) -> bytes:
    """Return the PNG file of (H, W) labels: indexed with 0 transparent, or 16-bit past 255 ids."""
    if len(palette) > 256:
        return png(labels.astype(np.uint16, copy=False))
    return LabelPng(labels).in_colors(palette)


def write_gif(
    file: BinaryIO, frames: Iterable[tuple[Array, Array]], n_frames: int, fps: float
) -> None:
    """Write pairs of (H, W) labels and an (n, 3) palette as a looping GIF."""

    def indexed(labels: Array, palette: Array) -> tuple[Array, Array]:
        if len(palette) > 256:  # GIF has no more colours, so they repeat.
            labels = np.where(labels, (labels - 1) % 255 + 1, 0)
        return labels, palette[:256]

    _write_indexed(file, starmap(indexed, frames), n_frames, fps)


def write_rgb_gif(file: BinaryIO, frames: Iterable[Array], n_frames: int, fps: float) -> None:
    """Write (H, W, 3) frames as a looping GIF. Each stores what changed, in its own 255 colours."""

    def changes() -> Iterator[tuple[Array, Array]]:
        before: Array | int = -1
        for frame in frames:
            codes = np.dstack([frame, np.zeros_like(frame[..., 0])]).view("<i4")[..., 0]
            is_new, indices = codes != before, np.zeros(codes.shape, np.uint8)
            indices[is_new], palette = _quantized(codes[is_new])
            yield indices, palette
            before = codes

    _write_indexed(file, changes(), n_frames, fps)


def _quantized(codes: Array) -> tuple[Array, Array]:
    """Return (n,) indices from 1 and their palette, for (n,) colours packed into 32 bits.

    The commonest colours stay exact, and Pillow quantizes the rest.
    """
    distinct, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    colors = distinct.view(np.uint8).reshape(-1, 4)[:, :3]
    is_exact = np.zeros(len(colors), bool)
    is_exact[np.argsort(-counts)[: 255 if len(colors) <= 255 else _EXACT_COLORS]] = True
    indices, palette = np.cumsum(is_exact), np.vstack([np.zeros((1, 3)), colors[is_exact]])
    if not is_exact.all():
        rest = Image.fromarray(colors[None, ~is_exact]).quantize(256 - len(palette), kmeans=1)
        indices[~is_exact] = np.asarray(rest, int)[0] + len(palette)
        palette = np.vstack([palette, np.reshape(rest.getpalette() or [], (-1, 3))])
    return indices[inverse], palette[:256].astype(np.uint8)


def _write_indexed(
    file: BinaryIO, frames: Iterable[tuple[Array, Array]], n_frames: int, fps: float
) -> None:
    """Write a GIF from pairs of indices and a palette, in which index 0 is transparent.

    Pillow's `save` would hold all the frames in memory, and merge identical ones.
    """
    from PIL import GifImagePlugin

    for number, (indices, palette) in enumerate(frames, 1):
        image = Image.fromarray(indices.astype(np.uint8, copy=False))
        image.putpalette(palette.tobytes())
        if number == 1:
            file.writelines(GifImagePlugin.getheader(image, info={"loop": 0})[0])
        duration = 10 * round(100 / fps) + _REST_MS * (number in (1, n_frames))
        options = {"transparency": 0, "disposal": _KEEP, "include_color_table": number > 1}
        file.writelines(GifImagePlugin.getdata(image, (0, 0), duration=duration, **options))
    file.write(b";")


def _header(image: Array, color_type: int) -> bytes:
    (height, width), depth = image.shape[:2], 8 * image.itemsize
    fields = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    return _SIGNATURE + _chunk(b"IHDR", fields)


def _data_chunks(rows: Array) -> list[bytes]:
    """Return the compressed IDAT chunks of `rows`, each of which starts with its filter type."""
    data = bytes(imagecodecs.deflate_encode(cast(bytes, rows), level=1))
    starts = range(0, len(data), _CHUNK_BYTES)
    return [_chunk(b"IDAT", data[start : start + _CHUNK_BYTES]) for start in starts]


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([len(data).to_bytes(4), kind, data, checksum.to_bytes(4)])
