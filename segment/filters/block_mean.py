"""Shrinking an image by an integer factor, to the mean of each square block of pixels.

Blocks are counted from the corner of the whole image, and every sum runs in one order. So a part of
an image gets the same bits as the whole. The last blocks of a row or column may be incomplete.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_VALUES_PER_THREAD = 1 << 18


class Rescaling(NamedTuple):
    """A value becomes (value − low) × scale in float32, clipped to ±limit."""

    low: Any  # The type of these two sets the precision of the arithmetic.
    scale: Any
    limit: np.float32


class _BlockedImage(NamedTuple):
    rows: Array  # (height, width × channels)
    included: Mask  # Flat, or empty if every pixel is
    factor: int
    above: int  # How many rows and columns of the first block lie outside the image
    before: int


class _BlockSums(NamedTuple):
    """Scratch space for one row of blocks."""

    columns: Array  # The sum of each channel of each column of pixels
    column_counts: Array
    blocks: Array  # The sum of one channel of each block
    block_counts: Array


def block_mean(
    planes: Array,
    factor: int,
    included: Mask | None = None,
    origin: tuple[int, int] = (0, 0),
    threads: int = 1,
) -> Array:
    """Return the (n, rows, columns) float32 block means of (n, h, w) `planes`.

    NaN is left out, as is any pixel outside `included`, which is (h, w) or (n, h, w). A block with
    no other pixel is NaN. `origin` is the row and column of the first pixel in the whole image.
    """
    means = np.empty((len(planes), *_n_blocks(planes.shape[1:], factor, origin)), np.float32)
    for number, plane in enumerate(planes):
        mask = None if included is None else np.broadcast_to(included, planes.shape)[number]
        _fill_means(plane, mask, factor, origin, None, means[number : number + 1], threads)
    return means


def channel_block_means(
    image: Array,
    factor: int,
    included: Mask | None = None,
    origin: tuple[int, int] = (0, 0),
    threads: int = 1,
    rescaling: Rescaling | None = None,
) -> Array:
    """Return the (channels, rows, columns) float32 block means of an (h, w, channels) `image`.

    It is `block_mean` for interleaved channels, whose included pixels must not be NaN.
    """
    means = np.empty((image.shape[2], *_n_blocks(image.shape[:2], factor, origin)), np.float32)
    _fill_means(image, included, factor, origin, rescaling, means, threads)
    return means


def downscale(
    image: Array, factor: int, included: Mask | None = None, threads: int = 1
) -> tuple[Array, Mask | None]:
    """Return the block means of an (h, w, channels) `image` in its own layout and type.

    Also return which blocks have an included pixel, if there is a mask. The others are 0.
    """
    shape = _n_blocks(image.shape[:2], factor, (0, 0))
    means = np.empty((*shape, image.shape[2]), image.dtype)
    is_seen = np.empty(shape, bool)
    sum_types = float if image.dtype.kind == "f" else np.int32, float
    planes = np.moveaxis(means, -1, 0)
    _fill_means(image, included, factor, (0, 0), None, planes, threads, sum_types, is_seen)
    return means, None if included is None else is_seen


def _n_blocks(shape: tuple[int, ...], factor: int, origin: tuple[int, int]) -> list[int]:
    return [-(-(at % factor + length) // factor) for at, length in zip(origin, shape, strict=True)]


def _fill_means(
    image: Array,
    included: Mask | None,
    factor: int,
    origin: tuple[int, int],
    rescaling: Rescaling | None,
    means: Array,
    threads: int,
    sum_types: tuple[DTypeLike, DTypeLike] = (np.float32, np.float32),
    is_seen: Mask | None = None,
) -> None:
    """Fill (channels, rows, columns) `means`. `sum_types` are for columns and for blocks."""
    (height, width), (top, left) = image.shape[:2], origin
    rows = frozen(image).reshape(height, -1)
    blocked = _BlockedImage(rows, kernel_mask(included), factor, top % factor, left % factor)
    threads = min(threads, 1 + image.size // _VALUES_PER_THREAD)
    of_columns, of_blocks = sum_types
    scratch = [
        _BlockSums(
            np.empty(rows.shape[1], of_columns),
            np.empty(width, np.float32),
            *np.empty((2, means.shape[2]), of_blocks),
        )
        for _ in range(threads)
    ]
    arguments = blocked, rescaling, means.dtype.kind != "f", means, is_seen
    run_parts(_average, means.shape[1], threads, *arguments, private=scratch)


@inline
def rescaled(value: Any, rescaling: Rescaling | None) -> Any:
    """Return a value after the rescaling, if there is one. That turns NaN into a number too."""
    if rescaling is None:
        return value
    share, limit = np.float32((value - rescaling.low) * rescaling.scale), rescaling.limit
    share = share if share > -limit else -limit
    return share if share < limit else limit


@kernel
def _average(
    queue: Array,
    image: _BlockedImage,
    rescaling: Rescaling | None,
    should_round: bool,
    means: Array,
    is_seen: Mask | None,
    sums: _BlockSums,
) -> None:
    """Sum each row of blocks down its columns first, which takes whole vectors, and then across."""
    n_channels, counts = len(means), sums.block_counts
    for row in claim(queue):
        top = row * image.factor - image.above
        _fill(sums.columns, 0)
        _fill(sums.column_counts, 0)
        for y in range(max(top, 0), min(top + image.factor, len(image.rows))):
            _add_row(image, y, n_channels, rescaling, sums)
        _sum_across(image, sums.column_counts, 0, 1, counts)
        if is_seen is not None:
            for column in range(len(counts)):
                is_seen[row, column], counts[column] = counts[column] > 0, max(counts[column], 1)
        for channel in range(n_channels):
            _sum_across(image, sums.columns, channel, n_channels, sums.blocks)
            for column in range(len(counts)):
                mean = sums.blocks[column] / counts[column]  # 0 / 0 is NaN.
                means[channel, row, column] = np.rint(mean) if should_round else mean


@inline
def _fill(line: Array, value: int) -> None:
    for at in range(len(line)):
        line[at] = value


@inline
def _add_row(
    image: _BlockedImage, y: int, n_channels: int, rescaling: Rescaling | None, sums: _BlockSums
) -> None:
    """Add the included pixels of one row to the sums and counts of their columns."""
    values, columns, counts = image.rows[y], sums.columns, sums.column_counts
    width, has_mask = len(counts), len(image.included) > 0
    included = image.included[y * width :]
    if n_channels == 1:
        for x in range(width):
            value = rescaled(values[x], rescaling)
            is_counted = (value == value) & (included[x] if has_mask else True)
            columns[x] = columns[x] + value if is_counted else columns[x]
            counts[x] += np.float32(is_counted)
    elif has_mask:
        for x in range(width):
            if included[x]:
                counts[x] += np.float32(1)
                for at in range(x * n_channels, (x + 1) * n_channels):
                    columns[np.uint64(at)] += rescaled(values[np.uint64(at)], rescaling)
    else:
        for at in range(len(columns)):
            columns[at] += rescaled(values[at], rescaling)
        for x in range(width):
            counts[x] += np.float32(1)


@inline
def _sum_across(image: _BlockedImage, line: Array, first: int, stride: int, totals: Array) -> None:
    """Sum every `stride`-th number of `line`, from `first` on, by the block that it lies in."""
    if image.factor == 2 and stride == 1:  # Constants let the steps of a pyramid be vectorised.
        _sum_groups(line, 0, 1, 2, image.before, totals)
    elif image.factor == 1 and stride == 3:
        _sum_groups(line, first, 3, 1, 0, totals)
    else:
        _sum_groups(line, first, stride, image.factor, image.before, totals)


@inline
def _sum_groups(line: Array, first: int, stride: int, size: int, lead: int, totals: Array) -> None:
    """Sum in groups of `size`, of which the first lacks its first `lead` members."""
    width = len(line) // stride
    _fill(totals, 0)
    for place in range(size):
        skipped = 1 if place < lead else 0
        x = place - lead + skipped * size
        for n in range((width - x + size - 1) // size):
            totals[np.uint64(skipped + n)] += line[np.uint64((x + n * size) * stride + first)]
