"""The distinct colours of an image, with their counts.

Colours are known by the Morton codes of their bytes, and greys by their levels. Sorted codes run
through compact cells of the colour cube, which is what makes blocks of them easy to prune.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned, frozen, kernel_mask
from segment.features import morton
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, load, prefetch, store
from segment.jit.parts import claim, run_parts

N_CODES = 1 << morton.CODE_BITS
_N_CELLS = N_CODES // WIDTH
_EXCLUDED = N_CODES  # The code of every excluded pixel, in a cell of its own
_BATCH = 512
_PIXELS_PER_PART = 1 << 16
_PIXELS_PER_THREAD = 1 << 17
_MAX_COUNTERS = 8  # Each thread counts into a table of its own.


class Histogram(NamedTuple):
    codes: Array  # int32, ascending
    counts: Array  # float64


class _Source(NamedTuple):
    data: Array  # The values of all pixels, unsigned
    pixel: Sequence[int]  # As long as a pixel has channels
    included: Mask  # Flat, or empty if all are

    @classmethod
    def of(cls, values: Array, included: Mask | None) -> "_Source":
        pixel = unrolled(range(values.shape[-1]), True)
        data = frozen(values).reshape(-1).view(f"u{values.itemsize}")
        return cls(data, pixel, kernel_mask(included))


def is_countable(dtype: np.dtype[np.generic], n_channels: int) -> bool:
    return dtype.kind in "ui" and dtype.itemsize * n_channels <= 3


def count_colors(values: Array, included: Mask | None, threads: int) -> Histogram:
    n_pixels = values.size // values.shape[-1]
    threads = max(1, min(threads, _MAX_COUNTERS, n_pixels // _PIXELS_PER_THREAD))
    # Photos touch few of the cells of 64 codes, so a cell gets its counters on first use.
    directories = np.zeros((threads, _N_CELLS + 1), np.uint32)
    counter = np.uint32 if n_pixels < 1 << 32 else np.uint64
    cells = aligned((threads, (min(n_pixels, _N_CELLS) + 2) * WIDTH), counter)
    cells[:, :WIDTH] = 0
    tables = list(zip(directories, cells, aligned((threads, _BATCH), np.uint32), strict=True))
    run_parts(
        _count,
        -(-n_pixels // _PIXELS_PER_PART),
        threads,
        _Source.of(values, included),
        private=tables,
    )

    most = min(n_pixels, int(cells[:, 0].sum()))
    cells[:, 0] = 0
    codes, counts = np.empty(most, np.int32), np.empty(most)
    n_colors = _collect(directories, cells, np.empty(WIDTH), codes, counts)
    return Histogram(codes[:n_colors], counts[:n_colors])


def colors_of(codes: Array, dtype: np.dtype[np.generic], n_channels: int) -> Array:
    """The colour that each code stands for, as (n, C)."""
    if n_channels == 1:
        return codes.astype(dtype)[:, None]
    colors, pixel = np.empty((len(codes), n_channels), dtype), unrolled(range(n_channels), True)
    _decode(codes.astype(np.int32, copy=False), pixel, colors.reshape(-1))
    return colors


def paint_colors(
    values: Array, included: Mask | None, codes: Array, ids: Array, threads: int
) -> Array:
    """The image that has `ids[i]` wherever the colour is `codes[i]`, and 0 where excluded."""
    table, image = np.empty(N_CODES + 1, ids.dtype), np.empty(values.shape[:-1], ids.dtype)
    table[codes.astype(np.intp)], table[_EXCLUDED] = ids, 0
    threads = min(threads, 1 + image.size // _PIXELS_PER_THREAD)
    arguments = _Source.of(values, included), table, image.reshape(-1)
    batches = list(aligned((threads, _BATCH), np.uint32))
    run_parts(_paint, -(-image.size // _PIXELS_PER_PART), threads, *arguments, private=batches)
    return image


@inline
def _batches(source: _Source, part: int) -> range:
    n_pixels = len(source.data) // len(source.pixel)
    return range(part * _PIXELS_PER_PART, min((part + 1) * _PIXELS_PER_PART, n_pixels), _BATCH)


@inline
def _encode(source: _Source, first: int, codes: Array) -> int:
    """Put the codes of the batch of pixels from `first` on in `codes`, and give their number."""
    data, depth = source.data, len(source.pixel)
    count = min(_BATCH, len(data) // depth - first)
    for index in range(count):
        at = (first + index) * depth
        if depth == 1:
            codes[index] = data[np.uint64(at)]
        else:
            third = data[np.uint64(at + 2)] if depth > 2 else np.uint8(0)
            codes[index] = morton.encode(data[np.uint64(at)], data[np.uint64(at + 1)], third)
    for index in range(count if len(source.included) else 0):
        codes[index] = codes[index] if source.included[np.uint64(first + index)] else _EXCLUDED
    return count


@kernel
def _count(queue: Array, source: _Source, table: tuple[Array, Array, Array]) -> None:
    """Cell 0 stands for the unused ones; its first counter says where the last new cell starts."""
    directory, cells, codes = table
    end = np.uint32(0)
    for part in claim(queue):
        for first in _batches(source, part):
            for index in range(_encode(source, first, codes)):
                code = codes[index]
                start = directory[np.uint32(code >> 6)]
                if start == 0:
                    start = end = np.uint32(end + WIDTH)
                    directory[np.uint32(code >> 6)] = start
                    store(cells, start, 0)
                cells[np.uint32(start + (code & 63))] += 1
    cells[0] = end


@kernel
def _collect(directories: Array, cells: Array, sums: Array, codes: Array, counts: Array) -> int:
    n_colors = 0
    for first in range(0, _N_CELLS, WIDTH):
        used = 0
        for table in range(len(cells)):
            used |= ~bits(load(directories, (table, first)) == 0)
        ahead = used
        while ahead:
            for table in range(len(cells)):
                for line in range(0, WIDTH, 16):
                    prefetch(cells, (table, directories[table, first + first_lane(ahead)] + line))
            ahead &= ahead - 1
        while used:
            cell = first + first_lane(used)
            merged = as_lanes(0, np.float64)
            for table in range(len(cells)):
                merged += load(cells, (table, directories[table, cell]))
            store(sums, 0, merged)
            seen = bits(merged > 0)
            while seen:
                lane = first_lane(seen)
                codes[np.uint64(n_colors)], counts[np.uint64(n_colors)] = (
                    cell * WIDTH + lane,
                    sums[lane],
                )
                n_colors += 1
                seen &= seen - 1
            used &= used - 1
    return n_colors


@kernel
def _decode(codes: Array, pixel: Sequence[int], data: Array) -> None:
    for row in range(len(codes)):
        for place in range(len(pixel)):
            data[np.uint64(row * len(pixel) + place)] = morton.decode(codes[row], place)


@kernel
def _paint(queue: Array, source: _Source, table: Array, image: Array, codes: Array) -> None:
    for part in claim(queue):
        for first in _batches(source, part):
            for index in range(_encode(source, first, codes)):
                image[np.uint64(first + index)] = table[codes[index]]
