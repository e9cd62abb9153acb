"""Running a 1-D filter along one axis of a float32 array, for the separable filters.

A filter reads one line at a time into a padded buffer, works on it in place, and writes it out.
Along the last axis a line is a row. Along any other it is a strip of 64 columns, whose rows lie one
after another in the buffer. So one vectorised loop serves every axis, and only `spacing` differs.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, aligned, frozen
from segment.jit.compiler import inline
from segment.jit.lanes import WIDTH, load, prefetch, store, where
from segment.jit.parts import run_parts

_PIXELS_PER_THREAD = 1 << 18
_PREFETCH_ROWS = 8


class Lines(NamedTuple):
    """The lines along one axis of a source array, and of the target that the results go to."""

    source: Array  # Flat, as is the target
    target: Array
    source_length: int
    target_length: int
    stride: int  # Between neighbours along the axis, in the arrays
    spacing: int  # The same, in the buffer
    padding: int  # How many pixels the buffer has before and after those of the source
    n_filled: int  # How many numbers that makes in all


def filter_axis(
    kernel: Callable[..., None],
    image: Array,
    axis: int,
    radius: int,
    *arguments: object,
    margin: int = 0,
    overwrite: bool = False,
    threads: int = 1,
) -> Array:
    """Return `image` filtered along `axis` by `kernel(queue, lines, *arguments, buffer)`.

    The kernel moves the result of each window of `radius` to that window's first place in the
    buffer, whose second half is spare. The result is longer by `margin` at each end, which may be
    as low as `-radius`. With `overwrite` and no margin, it is `image` itself, which must then be
    float32 in C order.
    """
    shape, axis = list(image.shape), axis % image.ndim
    length, stride = shape[axis], math.prod(shape[axis + 1 :])
    shape[axis] += 2 * margin
    result = image if overwrite and not margin else np.empty(shape, np.float32)
    spacing, padding = 1 if stride == 1 else WIDTH, radius + margin
    n_filled = (length + 2 * padding) * spacing
    source, target = frozen(image.astype(np.float32, copy=False)).ravel(), result.ravel()
    lines = Lines(source, target, length, shape[axis], stride, spacing, padding, n_filled)
    threads = min(threads, 1 + image.size // _PIXELS_PER_THREAD)
    buffers = [aligned((2 * (n_filled // WIDTH + 2) * WIDTH,), np.float32) for _ in range(threads)]
    n_lines = math.prod(shape[:axis]) * -(-stride // WIDTH) if image.size else 0
    run_parts(kernel, n_lines, threads, lines, *arguments, private=buffers)
    return result


@inline
def _locate(lines: Lines, number: int, length: int) -> tuple[int, int, int]:
    """Return a line's first index in an array, the step between its vectors, and its width."""
    if lines.stride == 1:
        return number * length, WIDTH, WIDTH
    slab, strip = divmod(number, (lines.stride + WIDTH - 1) // WIDTH)
    column = strip * WIDTH
    return slab * length * lines.stride + column, lines.stride, min(WIDTH, lines.stride - column)


@inline
def read_line(lines: Lines, number: int, gain: float, blank: float, buffer: Array) -> None:
    """Copy a line times `gain` into the buffer, with `blank` for NaN and in the padding."""
    source, first = lines.source, lines.padding * lines.spacing
    end = lines.n_filled - first
    for at in range(0, first, WIDTH):
        store(buffer, at, blank)
    index, step, _ = _locate(lines, number, lines.source_length)
    for at in range(first, end, WIDTH):
        for ahead in range(0, WIDTH, 16):  # The processor does not foresee steps down a column.
            prefetch(source, index + _PREFETCH_ROWS * step + ahead)
        if index + WIDTH <= len(source):
            values = load(source, index) * gain
        else:
            store(buffer, at, 0)
            for lane in range(len(source) - index):
                buffer[at + lane] = source[index + lane]
            values = load(buffer, at) * gain
        store(buffer, at, where(values == values, values, blank))
        index += step
    for at in range(end, lines.n_filled + 1, WIDTH):
        store(buffer, at, blank)


@inline
def repeat_edges(lines: Lines, buffer: Array) -> None:
    """Fill the buffer's padding with the first and the last pixel of its line."""
    first = lines.padding * lines.spacing
    end = lines.n_filled - first
    if lines.spacing == 1:
        left, right = buffer[first], buffer[end - 1]
        for at in range(first):
            buffer[at], buffer[np.uint64(end + at)] = left, right
    else:
        for at in range(0, first, WIDTH):
            store(buffer, at, load(buffer, first))
            store(buffer, end + at, load(buffer, end - WIDTH))


@inline
def write_line(lines: Lines, number: int, gain: float, buffer: Array) -> None:
    """Copy the start of the buffer, times `gain`, to a line of the target."""
    end = lines.target_length * lines.spacing
    index, step, width = _locate(lines, number, lines.target_length)
    for at in range(0, end, WIDTH):
        count = min(width, end - at)
        if count == WIDTH:
            store(lines.target, index, load(buffer, at) * gain)
        else:
            for lane in range(count):
                value = buffer[np.uint64(at + lane)] * np.float32(gain)
                lines.target[np.uint64(index + lane)] = value
        index += step
