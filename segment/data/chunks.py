"""An image in a Dask array, which is only ever in memory a chunk at a time."""

import sys
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, reduce
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from segment.arrays import Array, Mask
from segment.data.grid import Grid
from segment.data.loading import array_geometry, has_alpha, raster_of, read_mask
from segment.data.masks import set_pixels
from segment.data.meaning import Meaning
from segment.data.pixels import Pixels, Value
from segment.data.ranges import Survey, ValueRange, storage_of
from segment.data.spacing import calibrated
from segment.errors import InputError, SegmentError
from segment.io.raster import channels_last
from segment.options import PixelOptions


def is_dask_array(image: object) -> bool:
    return "dask.array" in sys.modules and isinstance(image, sys.modules["dask.array"].Array)


class _Reader(NamedTuple):
    """What a worker needs to make sense of a chunk."""

    grid: Grid
    starts: list[Array]  # Of the chunks along each axis
    has_alpha: bool
    meaning: Meaning
    is_grey_as_color: bool = False

    def read(self, block: Array, mask: Mask | None, index: tuple[int, ...]) -> Pixels:
        places = zip(self.starts, index, block.shape[:-1], strict=False)
        grid = self.grid.sliced(tuple(slice(at[n], at[n] + size) for at, n, size in places))
        pixels = self.meaning.pixels(raster_of(block, self.has_alpha), grid, mask, 1)
        return pixels.in_color() if self.is_grey_as_color else pixels

    def filled_bands(self, block: Array) -> Mask:
        return self.meaning.filled_bands(raster_of(block, self.has_alpha).values)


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
        starts = [np.cumsum((0, *sizes)) for sizes in chunks]
        self._reader = _Reader(self.grid, starts, with_alpha, Meaning.of(options, *parts))

    def __len__(self) -> int:
        return int(self._array.npartitions)

    @property
    def bands(self) -> tuple[int, ...] | None:
        return None if self._reader.is_grey_as_color else self._reader.meaning.bands

    @property
    def n_channels(self) -> int:
        if self._reader.is_grey_as_color:
            return 3
        return len(self.bands) if self.bands else self._array.shape[-1] - self._reader.has_alpha

    @cached_property
    def survey(self) -> Survey:
        if self.storage == "uint8":
            return Survey(self.storage, self.n_channels, None, self.stated_range, None, frozenset())
        return reduce(Survey.joined, self.collect(_survey_of, 1))

    @property
    def range(self) -> ValueRange:
        return self.survey.range

    def in_color(self) -> Self:
        """A grey image as red, green and blue."""
        return self._read_by(self._reader._replace(is_grey_as_color=True))

    def without_blank_bands(self) -> Self:
        import dask

        tasks = map(dask.delayed(self._reader.filled_bands), self._array.to_delayed().flat)
        meaning = self._reader.meaning.with_bands(np.any(dask.compute(*tasks), axis=0))
        return self._read_by(self._reader._replace(meaning=meaning))

    def computed(self) -> Pixels:
        """For an image that is known to be small."""
        import dask

        values, mask = dask.compute(self._array, self._mask)
        return self._reader.read(values, mask, (0,) * len(self.grid.shape))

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
        vars(other).pop("survey", None)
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
    return function(reader.read(block, None if mask is None else mask[..., 0], block_id), 1)


def _survey_of(pixels: Pixels, threads: int) -> Survey:
    return pixels.survey
