"""Measures of the edges in (planes, rows, columns) of float32 cells, where NaN has no say."""

import numpy as np

from segment.arrays import Array
from segment.features.light.ground import or_zero
from segment.jit.compiler import kernel

_NOISE = 14.5  # The mean fourth power of Gaussian noise, in squares of its median square
_SAMPLED = 1 << 12


def strength(cells: Array) -> float:
    """The mean fourth power of the steps over two cells, which hold all of an edge."""
    sums = np.zeros(cells.shape[-1], np.float32)
    _add_strength(cells, sums)
    return float(sums.sum()) / cells.size


def strength_of_noise(cells: Array) -> float:
    """The part of `strength` that noise alone accounts for."""
    rows = cells[:, :: 1 + cells.size // _SAMPLED]
    squares = np.square(rows[..., 2:] - rows[..., :-2])
    squares = np.sort(squares[~np.isnan(squares)])
    filled = len(squares) / rows.size
    return 2 * filled * _NOISE * float(squares[len(squares) // 2]) ** 2 if filled else 0.0


def turning(cells: Array) -> float:
    """The mean curvature of the contour lines, each weighted by the cube of its steepness.

    An outline turns once around its thing, whatever the size. So this is positive where darker
    things outnumber brighter ones, and soft light adds next to nothing.
    """
    sums = np.zeros(cells.shape[-1], np.float32)
    _add_turning(cells, sums)
    return float(sums.sum()) / cells.size


@kernel
def _add_strength(cells: Array, sums: Array) -> None:
    n_planes, height, width = cells.shape
    for plane in range(n_planes):
        for y in range(height):
            for x in range(width - 2):
                step = or_zero(cells[plane, y, np.uint64(x + 2)] - cells[plane, y, x])
                sums[x] += (step * step) * (step * step)
            for x in range(width if y >= 2 else 0):
                step = or_zero(cells[plane, y, x] - cells[plane, y - 2, x])
                sums[x] += (step * step) * (step * step)


@kernel
def _add_turning(cells: Array, sums: Array) -> None:
    n_planes, height, width = cells.shape
    for plane in range(n_planes):
        for y in range(1, height - 1):
            for left in range(width - 2):
                x, right = np.uint64(left + 1), np.uint64(left + 2)
                west, east = cells[plane, y, left], cells[plane, y, right]
                north, south = cells[plane, y - 1, x], cells[plane, y + 1, x]
                twice = np.float32(2) * cells[plane, y, x]
                dx, dy = east - west, south - north
                dxx, dyy = east + west - twice, south + north - twice
                twist = cells[plane, y + 1, right] - cells[plane, y + 1, left]
                twist -= cells[plane, y - 1, right] - cells[plane, y - 1, left]
                bend = dxx * dy * dy + dyy * dx * dx - np.float32(0.5) * twist * dx * dy
                sums[left] += or_zero(bend)
