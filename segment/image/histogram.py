"""The distinct colours of an image, with their counts.

A colour's code interleaves the bits of its channels (Morton order), so sorted codes run through
compact cells of the colour cube, which is what makes blocks of them easy to prune.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, load, store
from segment.jit.threads import claim, spread

N_CODES = 1 << 24
_N_CELLS = N_CODES // WIDTH
_PIXELS_PER_PART = 1 << 16
_PIXELS_PER_COUNTER = 1 << 17
_MAX_COUNTERS = 8  # Each thread counts into a table of its own.
_ALL = frozen(np.empty(0, bool))


class Histogram(NamedTuple):
    codes: Array  # int32, ascending
    counts: Array  # float64


def is_countable(dtype: np.dtype[np.generic], n_channels: int) -> bool:
    return dtype.kind == "u" and dtype.itemsize * n_channels <= 3


def count_colors(values: Array, included: Mask | None, threads: int) -> Histogram:
    n_pixels = values.shape[0] * values.shape[1]
    threads = max(1, min(threads, _MAX_COUNTERS, n_pixels // _PIXELS_PER_COUNTER))
    # Photos touch few of the cells of 64 codes, so a cell gets its counters on first use.
    directories = np.zeros((threads, _N_CELLS), np.uint32)
    counter = np.uint32 if n_pixels < 1 << 32 else np.uint64
    cells = np.empty((threads, (min(n_pixels, _N_CELLS) + 1) * WIDTH), counter)
    cells[:, :WIDTH] = 0
    tables = list(zip(directories, cells, strict=True))
    spread(
        _count, -(-n_pixels // _PIXELS_PER_PART), threads, *_flat(values, included), private=tables
    )

    most = min(n_pixels, int(cells[:, 0].sum()))
    cells[:, 0] = 0
    codes, counts = np.empty(most, np.int32), np.empty(most)
    n_colors = _collect(directories, cells, np.empty(WIDTH), codes, counts)
    return Histogram(codes[:n_colors], counts[:n_colors])


def colors_of(codes: Array, dtype: np.dtype[np.generic], n_channels: int) -> Array:
    """The colour that each code stands for, as (n, 1, C)."""
    n_bytes = dtype.itemsize * n_channels
    low, high = _decoders(n_bytes, dtype.itemsize)
    packed = low.take(codes & 0xFFF) | high.take(codes >> 12)
    return packed.view(dtype).reshape(len(codes), 1, -1)[..., :n_channels]


def paint_colors(
    values: Array, included: Mask | None, codes: Array, ids: Array, threads: int
) -> Array:
    """The image that has `ids[i]` wherever the colour is `codes[i]`, and 0 where excluded."""
    table, image = np.empty(int(codes[-1]) + 1, ids.dtype), np.empty(values.shape[:2], ids.dtype)
    table[codes] = ids
    threads = min(threads, 1 + image.size // _PIXELS_PER_COUNTER)
    arguments = *_flat(values, included), table, image.reshape(-1)
    spread(_paint, -(-image.size // _PIXELS_PER_PART), threads, *arguments)
    return image


def _flat(values: Array, included: Mask | None) -> tuple[Array, Mask, Array]:
    data = frozen(values).view(np.uint8).reshape(values.shape[0] * values.shape[1], -1)
    mask = _ALL if included is None else frozen(included).reshape(-1)
    return data, mask, _encoders(data.shape[1], values.itemsize)


@cache
def _bit_places(n_bytes: int, itemsize: int) -> Array:
    """Where in the code each bit of each of a pixel's bytes goes."""
    if itemsize == 2:
        return np.arange(16).reshape(2, 8)
    return np.arange(8 * n_bytes).reshape(8, n_bytes).T


@cache
def _encoders(n_bytes: int, itemsize: int) -> Array:
    """For each of three bytes and each of its values, the bits that it adds to the code."""
    tables = np.zeros((3, 256), np.uint32)
    byte_bits = np.arange(256)[:, None] >> np.arange(8) & 1
    tables[:n_bytes] = (byte_bits << _bit_places(n_bytes, itemsize)[:, None]).sum(axis=2)
    return tables


@cache
def _decoders(n_bytes: int, itemsize: int) -> Array:
    """For each half of a code, the bits that it adds to a pixel's packed bytes."""
    halves = np.arange(1 << 12) << np.array([[0], [12]])
    packed = np.zeros(halves.shape, np.int64)
    for bit, place in enumerate(_bit_places(n_bytes, itemsize).ravel()):
        packed |= (halves >> place & 1) << bit
    return packed.astype("<u4")


@inline
def _code(data: Array, pixel: np.uint64, encoders: Array) -> np.uint32:
    last = np.uint64(data.shape[1] - 1)
    second = min(np.uint64(1), last)
    return np.uint32(
        encoders[0, data[pixel, 0]]
        | encoders[1, data[pixel, second]]
        | encoders[2, data[pixel, last]]
    )


@kernel
def _count(
    queue: Array, data: Array, included: Mask, encoders: Array, table: tuple[Array, Array]
) -> None:
    """Cell 0 stands for the unused ones; its first counter says where the last new cell starts."""
    directory, cells = table
    end = np.uint32(0)
    for part in claim(queue):
        for index in range(part * _PIXELS_PER_PART, min((part + 1) * _PIXELS_PER_PART, len(data))):
            pixel = np.uint64(index)
            if len(included) and not included[pixel]:
                continue
            code = _code(data, pixel, encoders)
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
        while used:
            cell = first + first_lane(used)
            merged = as_lanes(0, np.float64)
            for table in range(len(cells)):
                merged += load(cells, (table, directories[table, cell]))
            store(sums, 0, merged)
            seen = bits(merged > 0)
            while seen:
                lane = first_lane(seen)
                codes[n_colors], counts[n_colors] = cell * WIDTH + lane, sums[lane]
                n_colors += 1
                seen &= seen - 1
            used &= used - 1
    return n_colors


@kernel
def _paint(
    queue: Array, data: Array, included: Mask, encoders: Array, table: Array, image: Array
) -> None:
    for part in claim(queue):
        for index in range(part * _PIXELS_PER_PART, min((part + 1) * _PIXELS_PER_PART, len(data))):
            pixel = np.uint64(index)
            if len(included) and not included[pixel]:
                image[pixel] = 0
            else:
                image[pixel] = table[_code(data, pixel, encoders)]
