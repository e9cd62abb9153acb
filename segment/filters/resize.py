"""Bilinear interpolation: enlarging by an integer factor, and sampling at one point.

Pixels are squares whose values lie at their middles, and those at the edge repeat beyond it. So an
enlargement lines up with the block means that it was made from.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_ROWS_PER_PART = 64
_PIXELS_PER_THREAD = 1 << 18


class LinearTaps(NamedTuple):
    """For each fine pixel along an axis, the two coarse pixels that it lies between."""

    before: Array
    after: Array
    weights: Array  # Of the pixel after, in float32


def enlarge(
    planes: Array,
    factor: int,
    shape: tuple[int, int] | None = None,
    offset: tuple[int, int] = (0, 0),
    threads: int = 1,
) -> Array:
    """Return (n, h, w) `planes` enlarged `factor` times by bilinear interpolation, as float32.

    Given a `shape`, return only that many rows and columns, from the row and column `offset` on.
    NaN spreads to every pixel that is interpolated from it.
    """
    n_planes, n_rows, n_columns = planes.shape
    height, width = shape or (n_rows * factor, n_columns * factor)
    down = linear_taps(n_rows, factor, offset[0], height)
    across = linear_taps(n_columns, factor, offset[1], width)
    result = np.empty((n_planes, height, width), np.float32)
    n_parts = n_planes * -(-height // _ROWS_PER_PART)
    threads = min(threads, 1 + result.size // _PIXELS_PER_THREAD)
    lines = list(np.empty((threads, 2, width), np.float32))
    coarse = frozen(planes.astype(np.float32, copy=False))
    run_parts(_enlarge, n_parts, threads, coarse, down, across, result, private=lines)
    return result


@lru_cache(maxsize=64)
def linear_taps(n_coarse: int, factor: int, first: int, count: int) -> LinearTaps:
    """Return the taps of `count` fine pixels, from `first` on, along an axis of `n_coarse`."""
    # In halves of a fine pixel, from the middle of the first coarse one. Integers keep it exact.
    distances = 2 * np.arange(first, first + count) + 1 - factor
    before, rests = np.divmod(distances.clip(0, 2 * factor * (n_coarse - 1)), 2 * factor)
    after = np.minimum(before + 1, n_coarse - 1)
    weights = (rests / (2 * factor)).astype(np.float32)
    return LinearTaps(*map(frozen, (before.astype(np.uint32), after.astype(np.uint32), weights)))


@inline
def lerp(start: np.float32, end: np.float32, weight: np.float32) -> np.float32:
    """Return the linear interpolation that is `start` at a weight of 0, and `end` at 1."""
    return start + weight * (end - start)


@inline
def widen_rows(
    planes: Array, down: LinearTaps, across: LinearTaps, y: int, is_first: bool, lines: Array
) -> tuple[Array, Array]:
    """Return the coarse rows above and below the fine row `y`, interpolated to every fine column.

    The (n, h, w) `planes` are interleaved in them. Both are rows of the (2, width × n) `lines`,
    which keep their contents from the call for `y - 1`, unless this call `is_first`.
    """
    upper, lower = np.int64(down.before[y]), np.int64(down.after[y])
    first_new = upper if is_first else max(upper, np.int64(down.after[y - 1]) + 1)
    for row in range(first_new, lower + 1):
        line = lines[row & 1]
        for plane in range(len(planes)):
            coarse = planes[plane, row]
            for x in range(len(across.weights)):
                left, right = coarse[across.before[x]], coarse[across.after[x]]
                line[np.uint64(x * len(planes) + plane)] = lerp(left, right, across.weights[x])
    return lines[upper & 1], lines[lower & 1]


@kernel
def _enlarge(
    queue: Array, planes: Array, down: LinearTaps, across: LinearTaps, result: Array, lines: Array
) -> None:
    height, width = result.shape[1:]
    for part in claim(queue):
        strip, plane = divmod(part, len(planes))
        top = strip * _ROWS_PER_PART
        for y in range(top, min(top + _ROWS_PER_PART, height)):
            upper, lower = widen_rows(planes[plane : plane + 1], down, across, y, y == top, lines)
            row, weight = result[plane, y], down.weights[y]
            for x in range(width):
                row[x] = lerp(upper[x], lower[x], weight)


@inline
def sample_bilinear(image: Array, y: float, x: float, values: Array) -> None:
    """Fill `values` with the channels of an (h, w, channels) `image` at one point.

    The middle of the first pixel is at 0.5, 0.5.
    """
    y = min(max(y - 0.5, 0.0), image.shape[0] - 1)
    x = min(max(x - 0.5, 0.0), image.shape[1] - 1)
    top, left = int(y), int(x)
    bottom, right = min(top + 1, image.shape[0] - 1), min(left + 1, image.shape[1] - 1)
    down, across = np.float32(y - top), np.float32(x - left)
    for channel in range(image.shape[2]):
        upper = lerp(image[top, left, channel], image[top, right, channel], across)
        lower = lerp(image[bottom, left, channel], image[bottom, right, channel], across)
        values[channel] = lerp(upper, lower, down)
