"""An array too large for memory, which comes in blocks of all channels and leaves by planes."""

import math
from collections import defaultdict
from itertools import product
from typing import IO, NamedTuple

import numpy as np

from segment.arrays import Array


class _Piece(NamedTuple):
    """The part of one block that lies in one plane of one channel."""

    rows: slice
    columns: slice
    offset: int  # In the file
    n_bytes: int


class Spool:
    """A (..., H, W, C) float32 array that is kept compressed in a temporary file."""

    dtype = np.dtype(np.float32)
    itemsize = dtype.itemsize

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self.shape, self.nbytes = shape, math.prod(shape) * self.itemsize
        self._file = file
        self._pieces: dict[tuple[int, ...], list[_Piece]] = defaultdict(list)

    def add(self, view: tuple[slice, ...], block: Array) -> None:
        """Store every channel of a view. All blocks are added before any plane is read."""
        from imagecodecs import zstd_encode

        *outer, rows, columns = view
        places = product(*(range(n)[part] for n, part in zip(self.shape, outer, strict=False)))
        for place, plane in zip(places, block.reshape(-1, *block.shape[-3:]), strict=True):
            for channel, values in enumerate(np.ascontiguousarray(np.moveaxis(plane, -1, 0))):
                offset, n_bytes = self._file.tell(), self._file.write(zstd_encode(values, 1))
                self._pieces[*place, channel].append(_Piece(rows, columns, offset, n_bytes))

    def plane(self, place: tuple[int, ...], channel: int) -> Array:
        """Return the (H, W) values of one channel at an index into the leading axes."""
        from imagecodecs import zstd_decode

        plane = np.empty(self.shape[-3:-1], self.dtype)
        for piece in self._pieces[*place, channel]:
            self._file.seek(piece.offset)
            part, data = plane[piece.rows, piece.columns], self._file.read(piece.n_bytes)
            part[...] = np.frombuffer(zstd_decode(data), self.dtype).reshape(part.shape)
        return plane


def plane_of(values: Array | Spool, place: tuple[int, ...], channel: int) -> Array:
    """Return one (H, W) plane of (..., H, W, C) values."""
    if isinstance(values, Spool):
        return values.plane(place, channel)
    return np.asarray(values[place])[..., channel]
