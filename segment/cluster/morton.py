"""Three bytes that stand for a row of many numbers, so that rows can be sorted like colours.

Rows that are alike then share a block, which few centres can win. The order changes which
samples a random start draws, but not where Lloyd goes from a given start.
"""

from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.filters.pca import principal_axes
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

CODE_BITS = 24


@inline
def encode(first: Any, second: Any, third: Any) -> np.uint32:
    return np.uint32(_spaced(first) | _spaced(second) << 1 | _spaced(third) << 2)


@inline
def decode(code: int, place: int) -> int:
    """The byte that was given to `encode` at `place`: 0, 1 or 2."""
    byte = code >> place & 0x249249
    byte = (byte | byte >> 2) & 0x0C30C3
    byte = (byte | byte >> 4) & 0x00F00F
    return (byte | byte >> 8) & 0xFF


@inline
def _spaced(byte: int) -> int:
    """The byte with two zeros after each bit. It is arithmetic, not a table, so loops vectorise."""
    bits = (byte | byte << 8) & 0x00F00F
    bits = (bits | bits << 4) & 0x0C30C3
    return (bits | bits << 2) & 0x249249


_MOST_COLUMNS = 16
_N_DRAWN = 512
_ROWS_PER_PART = 1 << 13
_OUTER_SHARE = 0.02  # Of the rows, which may lie beyond a byte's ends in the first direction
_STEPS = 64  # Directions are rounded to so many, which hides how each processor found them.


class _Axes(NamedTuple):
    """A row's levels are `(row[columns] - middle) @ slopes`, from the middle of a byte."""

    columns: Array
    middle: Floats
    slopes: Floats  # (columns, 3)


def sketch(rows: Array, included: Mask | None, threads: int) -> Array:
    """(n, 3) bytes: each row along the directions in which the included ones vary most."""
    levels, axes = np.empty((len(rows), 3), np.uint8), _principal_axes(rows, included)
    n_parts = -(-len(rows) // _ROWS_PER_PART)
    run_parts(_project, n_parts, threads, frozen(rows), axes, levels)
    return levels


def morton_order(rows: Array, threads: int) -> Array:
    """The indices of the rows, in an order that keeps like ones together."""
    keys = np.empty(len(rows), np.uint16)
    _sort_keys(sketch(rows, None, threads), keys)
    return np.argsort(keys, kind="stable")


def _principal_axes(rows: Array, included: Mask | None) -> _Axes:
    n_rows, n_columns = rows.shape
    columns = np.linspace(0, n_columns - 1, min(n_columns, _MOST_COLUMNS)).round().astype(np.uint64)
    picks = np.arange(0, n_rows, n_rows // _N_DRAWN | 1)
    picks = picks if included is None else picks[included.ravel()[picks]]
    drawn = rows[picks[:, None], columns].astype(np.float64)
    drawn = drawn[(np.abs(drawn) < 1e150).all(axis=1)]
    slopes = np.zeros((len(columns), 3))
    if not len(drawn):
        return _Axes(columns, np.zeros(len(columns)), slopes)

    middle = drawn.mean(axis=0)
    drawn -= middle
    directions = principal_axes(drawn, 3)
    directions = np.rint(directions * _STEPS)
    first_signs = np.sign(directions[(directions != 0).argmax(axis=0), range(directions.shape[1])])
    slopes[:, : len(first_signs)] = directions * first_signs
    along = np.sort(np.abs((drawn * slopes[:, 0]).sum(axis=1)))
    reach = along[int((1 - _OUTER_SHARE) * len(along))]
    return _Axes(columns, middle, slopes * (128 / reach if reach > 1e-300 else 0))


@kernel
def _project(queue: Array, rows: Array, axes: _Axes, levels: Array) -> None:
    columns, middle, slopes = axes
    for part in claim(queue):
        for number in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, len(rows))):
            row, first, second, third = np.uint64(number), 128.0, 128.0, 128.0
            for place in range(len(columns)):
                gap = rows[row, columns[place]] - middle[place]
                first += gap * slopes[place, 0]
                second += gap * slopes[place, 1]
                third += gap * slopes[place, 2]
            # The last byte leads in a Morton code.
            levels[row, 0], levels[row, 1] = as_byte(third), as_byte(second)
            levels[row, 2] = as_byte(first)


@kernel
def _sort_keys(levels: Array, keys: Array) -> None:
    for row in range(len(keys)):
        code = encode(levels[row, 0], levels[row, 1], levels[row, 2])
        keys[row] = code >> (CODE_BITS - 16)


@inline
def as_byte(level: float) -> np.uint8:
    return np.uint8(min(level, 255.0) if level > 0 else 0.0)  # NaN is 0 too.
