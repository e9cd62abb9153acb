"""The ground of planes of cells: what is left when all that is narrower than a window is gone.

Arrays here are (planes, rows, columns) of float32, in which cells that are NaN have no say. Every
sum runs in one order, so it rounds in the same way wherever the plane starts.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, Lanes, load, maximum, store

_LEAST_FILLED = 0.15


class _Scratch(NamedTuple):
    source: Array  # A row of cells, with blanks on both sides
    joined: Array  # A row of the result
    ring: Array  # As many rows as a window is high, each already joined along its length


class Windows:
    """The square windows over some cells, and over any others that are empty in the same places.

    A window may hang over the edge of the image or of a mask, so that light which fades towards an
    edge is followed all the way. Enough of it must be filled, or else its middle: otherwise any
    thing at an edge could hold a window, and would pass for ground.
    """

    def __init__(self, cells: Array, radius: int) -> None:
        self.radius = radius
        self._is_empty: Mask = np.isnan(cells)
        least = int(_LEAST_FILLED * (2 * radius + 1) ** 2)
        self._is_unfit: Mask = _counts(self._is_empty, radius, radius) < least
        self._is_unfit[:, radius:-radius, radius:-radius] &= self._is_empty

    def without(self, cells: Array, darker: bool) -> Array:
        """The closing, which removes darker things, or the opening, which removes brighter ones."""
        sign = 1 if darker else -1
        extremes = _extremes(cells, self.radius, sign, self._is_unfit)
        return _extremes(extremes, self.radius, -sign, self._is_empty)

    def blurred(self, cells: Array, radius: int, margin: int = 0) -> Array:
        """The mean of the filled cells within `radius`, or 0, with `margin` more all around."""
        sums = _sums(cells, radius, margin)
        sums /= _counts(self._is_empty, radius, margin)
        return sums


def dilated(cells: Array, radius: int) -> Array:
    """The largest of the cells within `radius` of each filled one."""
    return _extremes(cells, radius, 1, np.isnan(cells))


def halved(cells: Array) -> Array:
    """The mean of the filled cells among each 2×2."""
    n_planes, height, width = cells.shape
    result = np.empty((n_planes, -(-height // 2), -(-width // 2)), np.float32)
    _halve(cells, np.empty(width + 1, np.float32), result)
    return result


def _extremes(cells: Array, radius: int, sign: int, is_blank: Mask) -> Array:
    """The largest cell of each window, or for a sign of -1 the smallest; NaN where it is blank."""
    result = np.empty(is_blank.shape, np.float32)
    _slide_extremes(cells, np.float32(sign), is_blank, _scratch(result, radius), result)
    return result


def _sums(cells: Array, radius: int, margin: int) -> Array:
    n_planes, height, width = cells.shape
    result = np.empty((n_planes, height + 2 * margin, width + 2 * margin), np.float32)
    _slide_sums(cells, _scratch(result, radius), result)
    return result


def _scratch(result: Array, radius: int) -> _Scratch:
    n_blocks = -(-result.shape[-1] // WIDTH) + -(-2 * radius // WIDTH)
    rows = aligned((2 * radius + 3, n_blocks * WIDTH), np.float32)
    return _Scratch(rows[0], rows[1], rows[2:])


def _counts(is_empty: Mask, radius: int, margin: int) -> Array:
    """How many cells of each window are filled, but at least 1."""
    if is_empty.any():
        return _sums((~is_empty).astype(np.float32), radius, margin).clip(min=1)
    *_, height, width = is_empty.shape
    down, across = (_overlaps(length, radius, margin) for length in (height, width))
    counts: Array = np.tile(down[:, None], (len(is_empty), 1, 1)) * across
    return counts


def _overlaps(length: int, radius: int, margin: int) -> Array:
    middles = np.arange(-margin, length + margin, dtype=np.float32)
    overlaps: Array = np.minimum(middles + radius + 1, length) - np.maximum(middles - radius, 0)
    return overlaps


@inline
def or_zero(value: np.float32) -> np.float32:
    return np.float32(0) if np.isnan(value) else value


@inline
def _join(lanes: Lanes, total: Lanes, is_sum: bool) -> Lanes:
    return total + lanes if is_sum else maximum(lanes, total)


@inline
def _slide(scratch: _Scratch, row: int, width: int, is_sum: bool) -> None:
    """Take in the source as this row, and join the windows whose last row it is."""
    source, joined, ring = scratch
    size, slot = len(ring), row % len(ring)
    for x in range(0, width, WIDTH):
        total = load(source, x)
        for step in range(1, size):
            total = _join(load(source, x + step), total, is_sum)
        store(ring, (slot, x), total)
        for earlier in range(slot + 1, slot + size):
            total = _join(load(ring, (earlier - size * (earlier >= size), x)), total, is_sum)
        store(joined, x, total)


@inline
def _fill(line: Array, value: np.float32) -> None:
    for x in range(0, len(line), WIDTH):
        store(line, x, value)


@inline
def _blank_out(scratch: _Scratch, blank: np.float32) -> None:
    for row in range(len(scratch.ring)):
        for x in range(0, len(scratch.source), WIDTH):
            store(scratch.ring, (row, x), blank)


@kernel
def _slide_extremes(
    cells: Array, sign: np.float32, is_blank: Mask, scratch: _Scratch, result: Array
) -> None:
    """`result` has the same middle as `cells`, and a margin of up to a radius more or less."""
    n_planes, height, width = cells.shape
    radius, margin = len(scratch.ring) // 2, (result.shape[2] - width) // 2
    blank = np.float32(-np.inf)
    for plane in range(n_planes):
        _blank_out(scratch, blank)
        for row in range(height + radius + margin):
            _fill(scratch.source, blank)
            for x in range(width if row < height else 0):
                value = sign * cells[plane, row, x]
                scratch.source[np.uint64(x + radius + margin)] = value if value > blank else blank
            _slide(scratch, row, result.shape[2], False)
            y = row - radius + margin
            if y >= 0:
                for x in range(result.shape[2]):
                    extreme = sign * scratch.joined[x]
                    result[plane, y, x] = np.float32(np.nan) if is_blank[plane, y, x] else extreme


@kernel
def _slide_sums(cells: Array, scratch: _Scratch, result: Array) -> None:
    n_planes, height, width = cells.shape
    radius, margin = len(scratch.ring) // 2, (result.shape[2] - width) // 2
    for plane in range(n_planes):
        _blank_out(scratch, np.float32(0))
        for row in range(height + radius + margin):
            _fill(scratch.source, np.float32(0))
            for x in range(width if row < height else 0):
                scratch.source[np.uint64(x + radius + margin)] = or_zero(cells[plane, row, x])
            _slide(scratch, row, result.shape[2], True)
            y = row - radius + margin
            if y >= 0:
                for x in range(result.shape[2]):
                    result[plane, y, x] = scratch.joined[x]


@inline
def _midway(one: np.float32, other: np.float32) -> np.float32:
    first, second = other if np.isnan(one) else one, one if np.isnan(other) else other
    return np.float32(0.5) * (first + second)


@kernel
def _halve(cells: Array, line: Array, result: Array) -> None:
    n_planes, height, width = cells.shape
    line[width] = np.nan
    for plane in range(n_planes):
        for y in range(result.shape[1]):
            lower = min(2 * y + 1, height - 1)
            for x in range(width):
                line[x] = _midway(cells[plane, 2 * y, x], cells[plane, lower, x])
            for x in range(result.shape[2]):
                result[plane, y, x] = _midway(line[np.uint64(2 * x)], line[np.uint64(2 * x + 1)])
