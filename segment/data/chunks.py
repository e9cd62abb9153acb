"""An image in a Dask array, which is only ever in memory a chunk at a time."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from segment.arrays import Array
from segment.data.grid import Grid
from segment.data.loading import check_array, looks_like_alpha, read_pixels
from segment.data.pixels import Pixels, Value
from segment.data.ranges import ValueRange, storage_of
from segment.errors import InputError, SegmentError
from segment.options import PixelOptions


def is_dask_array(image: object) -> bool:
    return "dask.array" in sys.modules and isinstance(image, sys.modules["dask.array"].Array)


class Chunks:
    """A Dask image whose chunks each hold all channels, and can each be read as `Pixels`."""

    def __init__(self, image: Any, options: PixelOptions) -> None:
        import dask.array as da

        if np.isnan(image.shape).any():
            raise InputError("the Dask array's size is unknown; call compute_chunk_sizes() first")
        check_array(image.shape, image.dtype)
        array = image if image.ndim == 3 else image[..., None]
        filled = tuple(tuple(filter(None, sizes)) for sizes in array.chunks[:-1])
        self._array = array.rechunk((*filled, -1))
        self.grid, self.storage = Grid.of(array.shape[:-1]), storage_of(array.dtype)
        alpha = looks_like_alpha(self._array) if options.alpha is None else options.alpha
        self.n_channels = array.shape[-1] - (alpha and array.shape[-1] in (2, 4))
        self._reader = _Reader(self.grid, [np.cumsum((0, *sizes)) for sizes in filled], alpha)
        self._mask = None
        if options.mask is not None:
            if np.shape(options.mask) != self.grid.shape:
                raise InputError(f"the mask must be an array of shape {self.grid.shape}")
            self._mask = da.asarray(options.mask).rechunk(filled)
        if options.min_size > 1:
            self.whole("min_size")

    def __len__(self) -> int:
        return int(self._array.npartitions)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        if self.storage == "uint8":
            return 0.0, 255.0
        lows, highs = zip(*self.collect(_extremes, 1), strict=True)
        return min(lows), max(highs)

    @property
    def range(self) -> ValueRange:
        return ValueRange.of(self.storage, *self.extremes)

    def whole(self, wanted_by: str) -> NoReturn:
        raise SegmentError(
            f"{wanted_by} needs the whole image at once, so not a Dask array; "
            "compute the array or a part of it first"
        )

    def map(self, function: Callable[[Pixels, int], Array], threads: int, like: Array) -> Any:
        """A Dask array of `function(chunk, 1)`, which gives each pixel an item such as `like`."""
        import dask.array as da

        n_axes = len(self.grid.shape)
        return da.map_blocks(
            _apply,
            self._array,
            None if self._mask is None else self._mask[..., None],
            reader=self._reader,
            function=function,
            drop_axis=[] if like.ndim else n_axes,
            chunks=(*self._array.chunks[:-1], *((length,) for length in like.shape)),
            meta=np.empty((0,) * (n_axes + like.ndim), like.dtype),
        )

    def collect(self, function: Callable[..., Value], threads: int, *arrays: Any) -> list[Value]:
        """`function(chunk, *parts, 1)` for each chunk and its parts of `arrays`, in one pass."""
        import dask

        parts = (array.to_delayed(optimize_graph=False).flat for array in arrays)
        calls = zip(self.delayed(optimized=False), *parts, strict=True)
        return list(dask.compute(*(dask.delayed(function)(*call, 1) for call in calls)))

    def delayed(self, optimized: bool = True) -> Iterator[Any]:
        """Each chunk as delayed `Pixels`."""
        import dask

        read = dask.delayed(self._reader.read)
        blocks = self._array.to_delayed(optimized)[..., 0]
        masks = None if self._mask is None else self._mask.to_delayed(optimized)
        for index in np.ndindex(blocks.shape):
            yield read(blocks[index], None if masks is None else masks[index], index)


class _Reader(NamedTuple):
    """What a worker needs to make sense of a chunk."""

    grid: Grid
    starts: list[Array]  # Of the chunks along each axis
    alpha: bool

    def read(self, block: Array, mask: Array | None, index: tuple[int, ...]) -> Pixels:
        corner = [int(starts[place]) for starts, place in zip(self.starts, index, strict=False)]
        grid = self.grid.window(corner, block.shape[:-1])
        return read_pixels(block, PixelOptions(mask=mask, alpha=self.alpha), 1, grid)


def _apply(
    block: Array,
    mask: Array | None,
    reader: _Reader,
    function: Callable[[Pixels, int], Array],
    block_id: tuple[int, ...] = (),
) -> Array:
    return function(reader.read(block, None if mask is None else mask[..., 0], block_id), 1)


def _extremes(pixels: Pixels, threads: int) -> tuple[float, float]:
    return pixels.extremes
