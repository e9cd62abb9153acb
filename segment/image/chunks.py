"""Images in Dask arrays, processed a chunk at a time, and `open_image`, which opens any image."""

import sys
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import InputError, SegmentError
from segment.image.dask_arrays import chunk_starts, dask_array_of, geometry_of
from segment.image.grid import Grid, View, calibrated
from segment.image.loading import (
    ImageLike,
    ReadOptions,
    arranged,
    files_of,
    has_alpha,
    is_path,
    load_pixels,
    raster_of,
    read_mask,
)
from segment.image.masks import binarize
from segment.image.pixels import Pixels, Value
from segment.image.ranges import RangeStatistics, ValueRange, storage_of
from segment.io.images import open_stored, stored_kind
from segment.io.raster import DecodeOptions, is_too_large
from segment.io.stored import SLIDE, StoredImage, chunks_in_flight
from segment.notices import report_progress
from segment.options import PixelOptions


def is_dask_array(image: object) -> bool:
    """Return whether `image` is a Dask array, without importing Dask."""
    return isinstance(image, getattr(sys.modules.get("dask.array"), "Array", ()))


class _ChunkReader(NamedTuple):
    """What a Dask worker needs to turn a chunk's array into `Pixels`."""

    grid: Grid
    starts: list[list[int]]  # Of the chunks along each axis, and then its end
    has_alpha: bool
    read_options: ReadOptions
    halo: tuple[int, ...]
    white: float | None
    is_grey_as_color: bool = False

    def read(self, block: Array, mask: Mask | None, index: tuple[int, ...]) -> Pixels:
        """Return the chunk at `index` as `Pixels`. `block` and `mask` include its halo."""
        core = tuple(slice(at[n], at[n + 1]) for at, n in zip(self.starts, index, strict=False))
        outer, inner = self.grid.around(core, self.halo)
        pixels = self.pixels(block, mask, outer)
        return replace(pixels, core=inner) if any(self.halo) else pixels

    def pixels(self, block: Array, mask: Mask | None, view: View) -> Pixels:
        """Return `block`, which is the part `view` of the whole image, as `Pixels`."""
        raster = raster_of(block, self.has_alpha)._replace(white=self.white)
        pixels = self.read_options.pixels(raster, self.grid.sliced(view), mask, 1)
        return pixels.in_color() if self.is_grey_as_color else pixels

    def filled_bands(self, block: Array) -> Mask:
        return self.read_options.filled_bands(raster_of(block, self.has_alpha).values)


class Chunks:
    """An image in a Dask array or a `StoredImage`. Each chunk holds all channels.

    A chunk is read as `Pixels`.
    """

    def __init__(self, image: Any, options: PixelOptions, threads: int = 1) -> None:
        self.stored = image if isinstance(image, StoredImage) else None
        self.inputs: tuple[Path, ...] = ()  # The files that it and its mask are read from
        self._threads = threads
        if options.min_size > 1:
            self.whole("min_size")
        if self.stored:
            array, geometry = dask_array_of(self.stored), geometry_of(self.stored, options)
            is_said = options.alpha and array.shape[-1] in (2, 4)
            with_alpha, white = self.stored.has_alpha or bool(is_said), self.stored.white
        else:
            if np.isnan(image.shape).any():
                raise InputError(
                    "the Dask array's size is unknown; call compute_chunk_sizes() first"
                )
            array, geometry = arranged(image, options.channel_axis, options.stack_axis)
            with_alpha, white = has_alpha(array, options), None
        self._chunks = chunks = tuple(tuple(filter(None, sizes)) for sizes in array.chunks[:-1])
        self._array = array = array.rechunk((*chunks, -1))
        self.geometry, self.grid = calibrated(geometry, array.shape[:-1], options)
        self.storage, self.stated_range = storage_of(array.dtype), options.range_ends
        self._mask = None if options.mask is None else self._chunked_mask(options)
        parts = (array[..., :-1], array[..., -1]) if with_alpha else (array, None)
        read_options = ReadOptions.of(options, parts[0], parts[1], white=white)
        self._reader = _ChunkReader(
            self.grid, chunk_starts(chunks), with_alpha, read_options, (0,) * len(chunks), white
        )

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return tuple(map(max, self._chunks))

    @property
    def views(self) -> list[View]:
        """The place of each chunk, without any halo."""
        spans = (
            [slice(*ends) for ends in pairwise(starts)] for starts in chunk_starts(self._chunks)
        )
        return list(product(*spans))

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

        widths = zip(halo_of(self.grid), self._chunks, strict=True)
        halo = tuple(min(width, sum(sizes)) * (len(sizes) > 1) for width, sizes in widths)
        if not any(halo):
            return self
        chunks = tuple(map(ensure_minimum_chunksize, halo, self._array.chunks))
        other = self._with_reader(self._reader._replace(starts=chunk_starts(chunks), halo=halo))
        if self.stored:
            other._array = dask_array_of(self.stored, chunks, halo)
        else:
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
        values, mask = dask.compute(self._array[view], mask, num_workers=self._workers)
        return self._reader.pixels(values, mask, view)

    def whole(self, wanted_by: str) -> NoReturn:
        """Raise an error which says that `wanted_by` needs the whole image in memory."""
        if self.stored:
            raise SegmentError(_needs_whole(wanted_by, self.stored.kind))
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

        if self.stored:  # A video has to be read in order.
            return list(self.stream("measuring", function, *arrays))
        # All at once, since the chunks of a caller's array may share what they are made from.
        return list(dask.compute(*self._calls(function, arrays)))

    def stream(self, task: str, function: Callable[..., Value], *arrays: Any) -> Iterator[Value]:
        """Yield the items of `collect` in order, and report the progress of `task`."""
        return self.in_batches(task, self._calls(function, arrays))

    def in_batches(self, task: str, calls: Iterator[Any]) -> Iterator[Any]:
        """Yield the result of a Dask delayed call for each chunk, computing a few at a time."""
        import dask

        done = 0
        while batch := list(islice(calls, chunks_in_flight(self._workers))):
            yield from dask.compute(*batch, num_workers=self._workers)
            report_progress(task, done := done + len(batch), len(self))

    @property
    def _workers(self) -> int:
        import dask

        return int(dask.config.get("num_workers", None) or self._threads)

    def _calls(self, function: Callable[..., Value], arrays: Sequence[Any]) -> Iterator[Any]:
        import dask

        # Fusing would give the image and the arrays made from it each their own copy of a chunk.
        parts = (array.to_delayed(optimize_graph=False).flat for array in arrays)
        call = dask.delayed(function)
        return (call(*each, 1) for each in zip(self.delayed(fused=False), *parts, strict=True))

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
        """Return the user's mask as a boolean Dask array, in the image's shape and chunks."""
        import dask.array as da

        mask, shape = options.mask, self.grid.shape
        if is_path(mask) and (kind := stored_kind(Path(mask), options.max_pixels)):
            decoding = DecodeOptions(options.max_pixels, threads=self._threads, as_stored=True)
            stored = open_stored(Path(mask), kind, decoding)
            mask = binarize(dask_array_of(stored).max(axis=-1), stored.is_lossy)
        elif is_dask_array(mask):
            mask = binarize(mask)
        else:
            mask = da.from_array(read_mask(options, self.grid, 1), name=False)
        if mask.shape != shape[-max(2, mask.ndim) :]:
            raise InputError(f"the mask must be an array of shape {shape}")
        return da.broadcast_to(mask.rechunk(self._chunks[-mask.ndim :]), shape, self._chunks)


def _apply(
    block: Array,
    mask: Mask | None,
    reader: _ChunkReader,
    function: Callable[[Pixels, int], Array],
    block_id: tuple[int, ...] = (),
) -> Array:
    pixels = reader.read(block, None if mask is None else mask[..., 0], block_id)
    return function(pixels, 1)[pixels.core or ()]


def _range_statistics_of(pixels: Pixels, threads: int) -> RangeStatistics:
    return pixels.range_statistics


Image: TypeAlias = Pixels | Chunks


def open_image(
    image: ImageLike, options: PixelOptions, threads: int, whole_for: str | None = None
) -> Image:
    """Return `image_of` an image, with its file named in any error."""
    try:
        return image_of(image, options, threads, whole_for)
    except InputError as error:
        if is_path(image):
            raise InputError(f"{image}: {error}") from error
        raise


def image_of(
    image: ImageLike, options: PixelOptions, threads: int, whole_for: str | None = None
) -> Image:
    """Return `Chunks` for a Dask array, a video, an OME-Zarr or a slide, and otherwise `Pixels`.

    `whole_for` names what needs `Pixels`. A slide is then read whole, and the others are refused.
    """
    if is_dask_array(image):
        chunks = Chunks(image, options, threads)
    elif not is_path(image) or not (kind := stored_kind(Path(image), options.max_pixels)):
        return load_pixels(image, options, threads)
    elif whole_for and kind == SLIDE:
        try:
            return load_pixels(image, options, threads)
        except InputError as error:
            if not is_too_large(error):
                raise
            raise InputError(f"{whole_for} needs the whole image at once, but {error}") from error
    elif whole_for:
        raise InputError(_needs_whole(whole_for, kind))
    else:
        decoding = DecodeOptions(options.max_pixels, options.alpha, options.channel_axis, threads)
        chunks = Chunks(open_stored(Path(image), kind, decoding), options, threads)
    chunks.inputs = files_of(image, options.mask)
    return chunks


def _needs_whole(wanted_by: str, kind: str) -> str:
    return f"{wanted_by} needs the whole image at once, and {kind} is read by chunks"
