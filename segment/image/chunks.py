"""The one way in for whatever a caller passes as an image."""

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
    array_geometry,
    has_alpha,
    is_path,
    load_pixels,
    raster_of,
    read_mask,
    set_pixels,
)
from segment.image.pixels import Pixels, Value
from segment.image.ranges import RangeStatistics, ValueRange, storage_of
from segment.io.raster import channels_last
from segment.options import PixelOptions


def is_dask_array(image: object) -> bool:
    return "dask.array" in sys.modules and isinstance(image, sys.modules["dask.array"].Array)


class _Reader(NamedTuple):
    """What a worker needs to make sense of a chunk."""

    grid: Grid
    starts: list[list[int]]  # Of the chunks along each axis, and then its end
    has_alpha: bool
    read_options: ReadOptions
    halo: tuple[int, ...]
    is_grey_as_color: bool = False

    def read(self, block: Array, mask: Mask | None, index: tuple[int, ...]) -> Pixels:
        core = tuple(slice(at[n], at[n + 1]) for at, n in zip(self.starts, index, strict=False))
        outer, inner = self.grid.around(core, self.halo)
        pixels = self.pixels(block, mask, outer)
        return replace(pixels, core=inner) if any(self.halo) else pixels

    def pixels(self, block: Array, mask: Mask | None, view: View) -> Pixels:
        raster = raster_of(block, self.has_alpha)
        pixels = self.read_options.pixels(raster, self.grid.sliced(view), mask, 1)
        return pixels.in_color() if self.is_grey_as_color else pixels

    def filled_bands(self, block: Array) -> Mask:
        return self.read_options.filled_bands(raster_of(block, self.has_alpha).values)


class Chunks:
    """A Dask image whose chunks each hold all channels, and can each be read as `Pixels`."""

    def __init__(self, image: Any, options: PixelOptions) -> None:
        if np.isnan(image.shape).any():
            raise InputError("the Dask array's size is unknown; call compute_chunk_sizes() first")
        if options.min_size > 1:
            self.whole("min_size")
        array = channels_last(image, options.channel_axis)
        chunks = tuple(tuple(filter(None, sizes)) for sizes in array.chunks[:-1])
        self._array = array = array.rechunk((*chunks, -1))
        _, self.grid = calibrated(array_geometry(array), array.shape[:-1], options)
        self.storage, self.stated_range = storage_of(array.dtype), options.range_ends
        self._mask = None if options.mask is None else self._chunked_mask(options).rechunk(chunks)
        with_alpha = has_alpha(array, options)
        parts = (array[..., :-1], array[..., -1]) if with_alpha else (array, None)
        read_options, self._chunks = ReadOptions.of(options, *parts), chunks
        self._reader = _Reader(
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
            return RangeStatistics(
                self.storage, self.n_channels, None, self.stated_range, None, frozenset()
            )
        return reduce(RangeStatistics.joined, self.collect(_range_statistics_of, 1))

    @property
    def range(self) -> ValueRange:
        return self.range_statistics.range

    def in_color(self) -> Self:
        """A grey image as red, green and blue."""
        return self._read_by(self._reader._replace(is_grey_as_color=True))

    def without_blank_bands(self) -> Self:
        import dask

        tasks = map(dask.delayed(self._reader.filled_bands), self._array.to_delayed().flat)
        read_options = self._reader.read_options.with_bands(np.any(dask.compute(*tasks), axis=0))
        return self._read_by(self._reader._replace(read_options=read_options))

    def with_halo(self, reach: Callable[[Grid], Sequence[int]]) -> Self:
        """Chunks that also hold all the pixels within `reach` of them along each axis."""
        from dask.array.overlap import ensure_minimum_chunksize, overlap

        halo = tuple(map(min, reach(self.grid), self.grid.shape))
        if not any(halo):
            return self
        chunks = tuple(map(ensure_minimum_chunksize, halo, self._array.chunks))
        other = self._read_by(self._reader._replace(starts=_starts(chunks), halo=halo))
        other._array = overlap(self._array.rechunk((*chunks, -1)), (*halo, 0), "none")
        if self._mask is not None:
            other._mask = overlap(self._mask.rechunk(chunks), halo, "none")
        return other

    def computed(self, most: int) -> Pixels:
        """The whole image, or a part in its middle of at most so many pixels."""
        import dask

        view = self.grid.middle_part(most)
        mask = None if self._mask is None else self._mask[view]
        values, mask = dask.compute(self._array[view], mask)
        return self._reader.pixels(values, mask, view)

    def whole(self, wanted_by: str) -> NoReturn:
        raise SegmentError(
            f"{wanted_by} needs the whole image at once, so not a Dask array; "
            "compute the array or a part of it first"
        )

    def map(self, function: Callable[[Pixels, int], Array], threads: int, like: Array) -> Any:
        """A Dask array of `function(chunk, 1)`, which gives each pixel an item such as `like`."""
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
        """`function(chunk, *parts, 1)` for each chunk and its parts of `arrays`, in one pass."""
        import dask

        # Fusing would give the image and the arrays made from it each their own copy of a chunk.
        parts = (array.to_delayed(optimize_graph=False).flat for array in arrays)
        calls = zip(self.delayed(fused=False), *parts, strict=True)
        return list(dask.compute(*(dask.delayed(function)(*call, 1) for call in calls)))

    def delayed(self, fused: bool = True) -> Iterator[Any]:
        """Each chunk as delayed `Pixels`."""
        import dask

        read = dask.delayed(self._reader.read)
        blocks = self._array.to_delayed(fused)[..., 0]
        masks = None if self._mask is None else self._mask.to_delayed(fused)
        for index in np.ndindex(blocks.shape):
            yield read(blocks[index], None if masks is None else masks[index], index)

    def _read_by(self, reader: _Reader) -> Self:
        other = copy(self)
        other._reader = reader
        vars(other).pop("range_statistics", None)
        return other

    def _chunked_mask(self, options: PixelOptions) -> Any:
        import dask.array as da

        if not is_dask_array(options.mask):
            return da.from_array(read_mask(options, self.grid, 1), name=False)
        if options.mask.shape != self.grid.shape[-max(2, options.mask.ndim) :]:
            raise InputError(f"the mask must be an array of shape {self.grid.shape}")
        return da.broadcast_to(set_pixels(options.mask), self.grid.shape)


def _apply(
    block: Array,
    mask: Mask | None,
    reader: _Reader,
    function: Callable[[Pixels, int], Array],
    block_id: tuple[int, ...] = (),
) -> Array:
    pixels = reader.read(block, None if mask is None else mask[..., 0], block_id)
    return function(pixels, 1)[pixels.core or ()]


def _starts(chunks: Sequence[Sequence[int]]) -> list[list[int]]:
    return [np.cumsum((0, *sizes)).tolist() for sizes in chunks]


def _range_statistics_of(pixels: Pixels, threads: int) -> RangeStatistics:
    return pixels.range_statistics


Image: TypeAlias = Pixels | Chunks


def open_image(image: ImageLike, options: PixelOptions, threads: int) -> Image:
    """Read `image` unless it is a Dask array. An error has the file's name in it."""
    if is_dask_array(image):
        return Chunks(image, options)
    try:
        return load_pixels(image, options, threads)
    except InputError as error:
        if is_path(image):
            raise InputError(f"{image}: {error}") from error
        raise
