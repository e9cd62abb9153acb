"""Images in Dask arrays, processed a chunk at a time, and `open_image`, which opens any image."""

import sys
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import InputError, SegmentError
from segment.image.grid import Grid, View, calibrated
from segment.image.loading import (
    ImageLike,
    ReadOptions,
    arranged,
    binarize,
    has_alpha,
    is_path,
    load_pixels,
    raster_of,
    read_mask,
)
from segment.image.pixels import Pixels, Value
from segment.image.ranges import RangeStatistics, ValueRange, storage_of
from segment.options import PixelOptions


def is_dask_array(image: object) -> bool:
    """Return whether `image` is a Dask array, without importing Dask."""
    return "dask.array" in sys.modules and isinstance(image, sys.modules["dask.array"].Array)


class _ChunkReader(NamedTuple):
    """What a Dask worker needs to turn a chunk's array into `Pixels`."""

    grid: Grid
    starts: list[list[int]]  # Of the chunks along each axis, and then its end
    has_alpha: bool
    read_options: ReadOptions
    halo: tuple[int, ...]
    is_grey_as_color: bool = False

    def read(self, block: Array, mask: Mask | None, index: tuple[int, ...]) -> Pixels:
        """Return the chunk at `index` as `Pixels`. `block` and `mask` include its halo."""
        core = tuple(slice(at[n], at[n + 1]) for at, n in zip(self.starts, index, strict=False))
        outer, inner = self.grid.around(core, self.halo)
        pixels = self.pixels(block, mask, outer)
        return replace(pixels, core=inner) if any(self.halo) else pixels

    def pixels(self, block: Array, mask: Mask | None, view: View) -> Pixels:
        """Return `block`, which is the part `view` of the whole image, as `Pixels`."""
        raster = raster_of(block, self.has_alpha)
        pixels = self.read_options.pixels(raster, self.grid.sliced(view), mask, 1)
        return pixels.in_color() if self.is_grey_as_color else pixels

    def filled_bands(self, block: Array) -> Mask:
        return self.read_options.filled_bands(raster_of(block, self.has_alpha).values)


class Chunks:
    """An image in a Dask array. Each chunk holds all channels, and is read as `Pixels`."""

    def __init__(self, image: Any, options: PixelOptions) -> None:
        if np.isnan(image.shape).any():
            raise InputError("the Dask array's size is unknown; call compute_chunk_sizes() first")
        if options.min_size > 1:
            self.whole("min_size")
        array, geometry = arranged(image, options.channel_axis, options.stack_axis)
        chunks = tuple(tuple(filter(None, sizes)) for sizes in array.chunks[:-1])
        self._array = array = array.rechunk((*chunks, -1))
        _, self.grid = calibrated(geometry, array.shape[:-1], options)
        self.storage, self.stated_range = storage_of(array.dtype), options.range_ends
        self._mask = None if options.mask is None else self._chunked_mask(options).rechunk(chunks)
        with_alpha = has_alpha(array, options)
        parts = (array[..., :-1], array[..., -1]) if with_alpha else (array, None)
        read_options, self._chunks = ReadOptions.of(options, *parts), chunks
        self._reader = _ChunkReader(
            self.grid, _starts(chunks), with_alpha, read_options, (0,) * len(chunks)
        )

    def __len__(self) -> int:
        return int(self._array.npartitions)

    @property
    def bands(self) -> tuple[int, ...] | None:
        return None if self._reader.is_grey_as_color else self._reader.read_options.bands

    @property
    def n_channels(self) -> int:
        if self._reader.is_grey_as_color:
            return 3
        return len(self.bands) if self.bands else self._array.shape[-1] - self._reader.has_alpha

    @cached_property
    def range_statistics(self) -> RangeStatistics:
        if self.storage == "uint8":
            return RangeStatistics.of_bytes(self.n_channels, self.stated_range)
        return reduce(RangeStatistics.joined, self.collect(_range_statistics_of, 1))

    @property
    def range(self) -> ValueRange:
        return self.range_statistics.range

    def in_color(self) -> Self:
        """Return a grey image as RGB, with three equal channels."""
        return self._with_reader(self._reader._replace(is_grey_as_color=True))

    def without_blank_bands(self) -> Self:
        """Return the image without the bands that hold no data in any chunk."""
        import dask

        tasks = map(dask.delayed(self._reader.filled_bands), self._array.to_delayed().flat)
        read_options = self._reader.read_options.with_bands(np.any(dask.compute(*tasks), axis=0))
        return self._with_reader(self._reader._replace(read_options=read_options))

    def with_halo(self, halo_of: Callable[[Grid], Sequence[int]]) -> Self:
        """Return overlapping chunks, extended by `halo_of(grid)` pixels along each axis."""
        from dask.array.overlap import ensure_minimum_chunksize, overlap

        halo = tuple(map(min, halo_of(self.grid), self.grid.shape))
        if not any(halo):
            return self
        chunks = tuple(map(ensure_minimum_chunksize, halo, self._array.chunks))
        other = self._with_reader(self._reader._replace(starts=_starts(chunks), halo=halo))
        other._array = overlap(self._array.rechunk((*chunks, -1)), (*halo, 0), "none")
        if self._mask is not None:
            other._mask = overlap(self._mask.rechunk(chunks), halo, "none")
        return other

    def computed(self, most: int) -> Pixels:
        """Return the image in memory, cut to a central part of at most `most` pixels."""
        return self.sliced(self.grid.middle_part(most))

    def sliced(self, view: View) -> Pixels:
        """Return a part of the image, in memory."""
        import dask

        mask = None if self._mask is None else self._mask[view]
        values, mask = dask.compute(self._array[view], mask)
        return self._reader.pixels(values, mask, view)

    def whole(self, wanted_by: str) -> NoReturn:
        """Raise an error which says that `wanted_by` needs the whole image in memory."""
        raise SegmentError(
            f"{wanted_by} needs the whole image at once, so not a Dask array; "
            "compute the array or a part of it first"
        )

    def map(self, function: Callable[[Pixels, int], Array], threads: int, like: Array) -> Any:
        """Return a Dask array of `function(chunk, 1)`, without the halos.

        For each pixel, the function returns an item of the shape and type of `like`.
        """
        import dask.array as da

        n_axes = len(self.grid.shape)
        cores = (tuple(np.diff(starts).tolist()) for starts in self._reader.starts)
        mapped = da.map_blocks(
            _apply,
            self._array,
            None if self._mask is None else self._mask[..., None],
            reader=self._reader,
            function=function,
            drop_axis=[] if like.ndim else n_axes,
            chunks=(*cores, *((length,) for length in like.shape)),
            meta=np.empty((0,) * (n_axes + like.ndim), like.dtype),
        )
        return mapped.rechunk((*self._chunks, *like.shape))

    def collect(self, function: Callable[..., Value], threads: int, *arrays: Any) -> list[Value]:
        """Return the list of `function(chunk, *parts, 1)` for every chunk, computed in one pass.

        `parts` are the matching chunks of the Dask `arrays`.
        """
        import dask

        # Fusing would give the image and the arrays made from it each their own copy of a chunk.
        parts = (array.to_delayed(optimize_graph=False).flat for array in arrays)
        calls = zip(self.delayed(fused=False), *parts, strict=True)
        return list(dask.compute(*(dask.delayed(function)(*call, 1) for call in calls)))

    def delayed(self, fused: bool = True) -> Iterator[Any]:
        """Yield each chunk as a Dask delayed `Pixels`."""
        import dask

        read = dask.delayed(self._reader.read)
        blocks = self._array.to_delayed(fused)[..., 0]
        masks = None if self._mask is None else self._mask.to_delayed(fused)
        for index in np.ndindex(blocks.shape):
            yield read(blocks[index], None if masks is None else masks[index], index)

    def _with_reader(self, reader: _ChunkReader) -> Self:
        other = copy(self)
        other._reader = reader
        vars(other).pop("range_statistics", None)
        return other

    def _chunked_mask(self, options: PixelOptions) -> Any:
        """Return the user's mask as a boolean Dask array of the grid's shape."""
        import dask.array as da

        if not is_dask_array(options.mask):
            return da.from_array(read_mask(options, self.grid, 1), name=False)
        if options.mask.shape != self.grid.shape[-max(2, options.mask.ndim) :]:
            raise InputError(f"the mask must be an array of shape {self.grid.shape}")
        return da.broadcast_to(binarize(options.mask), self.grid.shape)


def _apply(
    block: Array,
    mask: Mask | None,
    reader: _ChunkReader,
    function: Callable[[Pixels, int], Array],
    block_id: tuple[int, ...] = (),
) -> Array:
    pixels = reader.read(block, None if mask is None else mask[..., 0], block_id)
    return function(pixels, 1)[pixels.core or ()]


def _starts(chunks: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return, for each axis, the index at which each chunk starts and then the axis's length."""
    return [np.cumsum((0, *sizes)).tolist() for sizes in chunks]


def _range_statistics_of(pixels: Pixels, threads: int) -> RangeStatistics:
    return pixels.range_statistics


Image: TypeAlias = Pixels | Chunks


def open_image(image: ImageLike, options: PixelOptions, threads: int) -> Image:
    """Return `Chunks` for a Dask array, and otherwise `Pixels`. Errors name the file."""
    if is_dask_array(image):
        return Chunks(image, options)
    try:
        return load_pixels(image, options, threads)
    except InputError as error:
        if is_path(image):
            raise InputError(f"{image}: {error}") from error
        raise
