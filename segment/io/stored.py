"""An image that stays in its file and is read a part at a time: a video, a Zarr or a slide."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from segment.arrays import Array
from segment.errors import InputError
from segment.io.raster import Geometry, Raster, check_size, split_alpha

Part = tuple[slice, ...]
"""A start and a stop along each of an image's axes, but for that of its channels."""

VIDEO, ZARR, SLIDE = "a video", "an OME-Zarr", "a slide"

_CHUNK_PIXELS, _CHUNK_VALUES = 1 << 22, 1 << 24
MOST_CHUNKS = 1 << 20  # Dask holds a task for each.


class StoredImage(ABC):
    """A subclass sets the attributes below, and passes its own arguments to `__init__`.

    Another process gets those arguments, and opens the file once for all its tasks.
    """

    kind: ClassVar[str]  # With its article, for messages
    shape: tuple[int, ...]  # The geometry's axes, and then the channels
    dtype: np.dtype[Any]
    chunk_shape: tuple[int, ...]  # Of the parts in which it is best read, without the channels
    geometry: Geometry
    has_alpha = False  # As the last channel
    is_lossy = False
    white: float | None = None

    def __init__(self, *arguments: object) -> None:
        self._arguments, self._token = arguments, os.urandom(16).hex()

    @property
    def is_video(self) -> bool:
        return self.kind == VIDEO

    @abstractmethod
    def read(self, part: Part) -> Array:
        """Return the (..., C) values of a part, or raise an `InputError` that names any damage."""

    def raster(self, max_pixels: int) -> Raster:
        """Return the whole image, in memory."""
        check_size(self.shape[:-1], max_pixels, self.shape[-1])
        whole = self.read(tuple(slice(0, length) for length in self.shape[:-1]))
        values, alpha = split_alpha(whole) if self.has_alpha else (whole, None)
        return Raster(values, alpha, None, None, self.white, self.geometry, self.is_lossy)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (type(self), self._token, self._arguments)

    def __dask_tokenize__(self) -> str:
        return self._token


@lru_cache(maxsize=2)
def _reopened(kind: type[StoredImage], token: str, arguments: tuple[object, ...]) -> StoredImage:
    image = kind(*arguments)
    image._token = token
    return image


def chunks_in_flight(threads: int) -> int:
    """Return how many consecutive chunks are computed together, and so held in memory."""
    return max(16, 2 * threads)


def whole_tiles(
    tile: Sequence[int], shape: Sequence[int], axes: str, max_pixels: int
) -> tuple[int, ...]:
    """Return the shape of a chunk of whole stored tiles, for a (..., C) image of this `shape`.

    It is near to a cube, which has the least halo, and spans time only if space is used up.
    """
    check_size(tuple(tile), max_pixels, shape[-1])
    check_size(tuple(shape[:-1]), math.prod(shape), shape[-1])  # It may be empty.
    sides = list(map(min, tile, shape))
    most = min(_CHUNK_PIXELS, _CHUNK_VALUES // shape[-1])
    while 2 * math.prod(sides) <= most:
        short = [axis for axis, side in enumerate(sides) if side < shape[axis]]
        if not short:
            break
        axis = min(short, key=lambda axis: (axes[axis] == "t", sides[axis]))
        sides[axis] = min(2 * sides[axis], shape[axis])
    if (
        math.prod(-(-whole // side) for whole, side in zip(shape, sides, strict=False))
        > MOST_CHUNKS
    ):
        raise InputError(f"its shape {tuple(shape)} makes over {MOST_CHUNKS:,} chunks; split it")
    return tuple(sides)


def tiles_in(part: Sequence[slice], tile: Sequence[int]) -> list[tuple[tuple[int, ...], Part]]:
    """Return the index and the extent of each stored tile that a part touches."""
    firsts = [along.start // side for along, side in zip(part, tile, strict=True)]
    ends = [-(-along.stop // side) for along, side in zip(part, tile, strict=True)]
    indices = (np.add(firsts, steps).tolist() for steps in np.ndindex(*np.subtract(ends, firsts)))
    return [
        (tuple(index), tuple(slice(n * s, (n + 1) * s) for n, s in zip(index, tile, strict=True)))
        for index in indices
    ]


def subsampled(part: Part, steps: Sequence[int]) -> tuple[Part, Part]:
    """Return a part's pixels that are kept at these steps, and their place in the small image."""
    pairs = list(zip(part, steps, strict=True))
    return (
        tuple(slice(-along.start % step, None, step) for along, step in pairs),
        tuple(slice(-(-along.start // step), -(-along.stop // step)) for along, step in pairs),
    )
