"""The colour histogram of an image: its distinct colours and their counts.

Clustering these with their counts as weights gives the same result as clustering every pixel. A
colour is identified by its Morton code, and a grey by its level. Consecutive codes lie close
together in the colour cube, so blocks of them have tight bounding boxes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned, frozen, kernel_mask
from segment.cluster import morton
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, as_lanes, bits, first_lane, load, store
from segment.jit.parts import claim, run_parts

N_CODES = 1 << morton.CODE_BITS
_PAGE_BITS = 9  # A page has the counters of 8×8×8 colours.
_PAGE, _N_PAGES = 1 << _PAGE_BITS, N_CODES >> _PAGE_BITS
_CARRY = 255
_EXCLUDED = N_CODES  # The code of every excluded pixel, on a page of its own
_BATCH = 512
_PIXELS_PER_PART = 1 << 16
_PIXELS_PER_THREAD = 1 << 17
_MAX_COUNTERS = 8  # Each thread counts into a table of its own.


class Histogram(NamedTuple):
    codes: Array  # int32, ascending
    counts: Array  # float64


class _Counters(NamedTuple):
    """One thread's counts, in a two-level table that is small enough to stay in the cache.

    Each counter is one byte, and a page of counters is allocated when it is first needed.
    """

    directory: Array  # Where each page starts in `pages`. Unused ones share the zeros at 0.
    pages: Array  # uint8
    carries: Array  # A code for each time that its counter overflowed
    tally: Array  # How many carries there are, and how many counters are in use


class _FlatImage(NamedTuple):
    """An image in the form that the kernels here take."""

    data: Array  # The values of all pixels, unsigned
    pixel: Sequence[int]  # One item for each channel, so that loops over them are unrolled
    included: Mask  # Flat, or empty if all are

    @classmethod
    def of(cls, values: Array, included: Mask | None) -> "_FlatImage":
        pixel = unrolled(range(values.shape[-1]), True)
        data = frozen(values).reshape(-1).view(f"u{values.itemsize}")
        return cls(data, pixel, kernel_mask(included))


def is_countable(dtype: np.dtype[np.generic], n_channels: int) -> bool:
    """Return whether pixels of this type are integers that fit in a 24-bit code."""
    return dtype.kind in "ui" and dtype.itemsize * n_channels <= 3


def count_colors(values: Array, included: Mask | None, threads: int) -> Histogram:
    """Return the histogram of the included pixels of a (..., C) image."""
    n_pixels = values.size // values.shape[-1]
    threads = max(1, min(threads, _MAX_COUNTERS, n_pixels // _PIXELS_PER_THREAD))
    counters = _Counters(
        np.zeros((threads, _N_PAGES + 1), np.uint32),
        aligned((threads, (min(n_pixels, _N_PAGES) + 2) * _PAGE), np.uint8),
        np.empty((threads, n_pixels // _CARRY), np.int32),
        np.zeros((threads, 2), np.int64),
    )
    counters.pages[:, :_PAGE] = 0
    tables = list(map(_Counters._make, zip(*counters, strict=True)))
    private = list(zip(tables, aligned((threads, _BATCH), np.uint32), strict=True))
    n_parts = -(-n_pixels // _PIXELS_PER_PART)
    run_parts(_count, n_parts, threads, _FlatImage.of(values, included), private=private)

    most = min(n_pixels, int(counters.tally[:, 1].sum()))
    codes, counts = np.empty(most, np.int32), np.empty(most)
    n_colors = _collect(counters, np.empty(WIDTH, np.uint16), codes, counts)
    for table in tables:
        _add_carries(np.sort(table.carries[: table.tally[0]]), codes[:n_colors], counts)
    return Histogram(codes[:n_colors], counts[:n_colors])


def colors_of(codes: Array, dtype: np.dtype[np.generic], n_channels: int) -> Array:
    """Return the (n, C) colours that these (n,) codes stand for."""
    if n_channels == 1:
        return codes.astype(dtype)[:, None]
    colors, pixel = np.empty((len(codes), n_channels), dtype), unrolled(range(n_channels), True)
    _decode(codes.astype(np.int32, copy=False), pixel, colors.reshape(-1))
    return colors


def paint_colors(
    values: Array, included: Mask | None, codes: Array, labels: Array, ids: Array, threads: int
) -> Array:
    """Return the label image for the (..., C) `values`, without their channel axis.

    A pixel of colour `codes[i]` gets `ids[labels.flat[i]]`, and an excluded pixel gets 0.
    """
    directory, image = np.empty(_N_PAGES + 1, np.int32), np.empty(values.shape[:-1], ids.dtype)
    pages = np.empty((min(len(codes), _N_PAGES) + 1) * _PAGE, ids.dtype)
    _fill_pages(codes, labels.reshape(-1), frozen(ids), directory, pages)
    threads = min(threads, 1 + image.size // _PIXELS_PER_THREAD)
    arguments = _FlatImage.of(values, included), directory, pages, image.reshape(-1)
    batches = list(aligned((threads, _BATCH), np.uint32))
    run_parts(_paint, -(-image.size // _PIXELS_PER_PART), threads, *arguments, private=batches)
    return image


@inline
def _batches(flat: _FlatImage, part: int) -> range:
    """Return the first pixel of each batch in a part."""
    n_pixels = len(flat.data) // len(flat.pixel)
    return range(part * _PIXELS_PER_PART, min((part + 1) * _PIXELS_PER_PART, n_pixels), _BATCH)


@inline
def _encode(flat: _FlatImage, first: int, codes: Array) -> int:
    """Fill `codes` for the batch of pixels from `first` on, and return the batch's length."""
    data, depth = flat.data, len(flat.pixel)
    count = min(_BATCH, len(data) // depth - first)
    for index in range(count):
        at = (first + index) * depth
        if depth == 1:
            codes[index] = data[np.uint64(at)]
        else:
            third = data[np.uint64(at + 2)] if depth > 2 else np.uint8(0)
            codes[index] = morton.encode(data[np.uint64(at)], data[np.uint64(at + 1)], third)
    for index in range(count if len(flat.included) else 0):
        codes[index] = codes[index] if flat.included[np.uint64(first + index)] else _EXCLUDED
    return count


@kernel
def _count(queue: Array, flat: _FlatImage, private: tuple[_Counters, Array]) -> None:
    """Count the pixels of the parts that this thread claims, into its own table."""
    (directory, pages, carries, tally), codes = private
    n_carries, end = 0, np.uint32(0)
    for part in claim(queue):
        for first in _batches(flat, part):
            for index in range(_encode(flat, first, codes)):
                code = codes[index]
                start = directory[np.uint32(code >> _PAGE_BITS)]
                if start == 0:
                    start = end = np.uint32(end + _PAGE)
                    directory[np.uint32(code >> _PAGE_BITS)] = start
                    for at in range(0, _PAGE, WIDTH):
                        store(pages, start + at, 0)
                place = np.uint32(start + (code & _PAGE - 1))
                pages[place] = count = np.uint8(pages[place] + 1)
                if count == 0:
                    pages[place], carries[n_carries] = 1, code
                    n_carries += 1
    tally[0], tally[1] = n_carries, end


@kernel
def _collect(counters: _Counters, sums: Array, codes: Array, counts: Array) -> int:
    """Merge the threads' tables into ascending `codes` and `counts`, and return their length."""
    n_colors, n_tables = 0, len(counters.directory)
    for first in range(0, _N_PAGES, WIDTH):
        used = 0
        for table in range(n_tables):
            used |= ~bits(load(counters.directory, (table, first)) == 0)
        while used:
            page = first + first_lane(used)
            used &= used - 1
            for at in range(0, _PAGE, WIDTH):
                merged = as_lanes(0, np.uint16)
                for table in range(n_tables):
                    merged += load(counters.pages, (table, counters.directory[table, page] + at))
                store(sums, 0, merged)
                seen = ~bits(merged == 0)
                while seen:
                    lane, row = first_lane(seen), np.uint64(n_colors)
                    codes[row], counts[row] = page * _PAGE + at + lane, sums[lane]
                    n_colors += 1
                    seen &= seen - 1
    return n_colors


@kernel
def _add_carries(carries: Array, codes: Array, counts: Array) -> None:
    """Add each overflow of a byte counter to `counts`. `carries` and `codes` are both sorted."""
    row = 0
    for code in carries:
        if code != _EXCLUDED:
            while codes[row] < code:
                row += 1
            counts[row] += _CARRY


@kernel
def _decode(codes: Array, pixel: Sequence[int], data: Array) -> None:
    for row in range(len(codes)):
        for place in range(len(pixel)):
            data[np.uint64(row * len(pixel) + place)] = morton.decode(codes[row], place)


@kernel
def _fill_pages(codes: Array, labels: Array, ids: Array, directory: Array, pages: Array) -> None:
    """Build the lookup table in which a code's id is `pages[code + directory[page of code]]`."""
    directory[_EXCLUDED >> _PAGE_BITS], pages[0] = -_EXCLUDED, 0
    start = 0
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        start += _PAGE * (row == 0 or code >> _PAGE_BITS != codes[row - 1] >> _PAGE_BITS)
        directory[code >> _PAGE_BITS] = shift = start - (code & -_PAGE)
        pages[np.uint32(code + shift)] = ids[labels[row]]


@kernel
def _paint(
    queue: Array, flat: _FlatImage, directory: Array, pages: Array, image: Array, codes: Array
) -> None:
    for part in claim(queue):
        for first in _batches(flat, part):
            for index in range(_encode(flat, first, codes)):
                place = np.uint32(codes[index] + directory[np.uint32(codes[index] >> _PAGE_BITS)])
                image[np.uint64(first + index)] = pages[place]
