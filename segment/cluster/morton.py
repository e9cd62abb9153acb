"""Morton order (Z-order), which sorts samples so that similar ones share a block.

A Morton code interleaves the bits of three bytes. A colour is three bytes already, and a longer row
is reduced to its first three principal components. The order affects which samples a random start
draws, but not where Lloyd's algorithm goes from a given start.
"""

from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.filters.pca import principal_axes
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

CODE_BITS = 24

_MOST_COLUMNS = 16
_N_DRAWN = 512
_ROWS_PER_PART = 1 << 13
_OUTER_SHARE = 0.02  # The fraction of rows whose first component may be clipped
_STEPS = 64  # Axes are rounded to 1/64, so that differences between LAPACK builds do not show.


@inline
def encode(first: Any, second: Any, third: Any) -> np.uint32:
    """Return the 24-bit Morton code of three bytes. The third has the most significant bit."""
    return np.uint32(_spread_bits(first) | _spread_bits(second) << 1 | _spread_bits(third) << 2)


@inline
def decode(code: int, place: int) -> int:
    """Return the byte that was passed to `encode` at `place`: 0, 1 or 2."""
    byte = code >> place & 0x249249
    byte = (byte | byte >> 2) & 0x0C30C3
    byte = (byte | byte >> 4) & 0x00F00F
    return (byte | byte >> 8) & 0xFF


@inline
def _spread_bits(byte: int) -> int:
    """Return the byte with two zeros between its bits. Unlike a lookup table, this vectorises."""
    bits = (byte | byte << 8) & 0x00F00F
    bits = (bits | bits << 4) & 0x0C30C3
    return (bits | bits << 2) & 0x249249


class _ByteProjection(NamedTuple):
    """The linear map from a row to three bytes: `128 + (row[columns] - middle) @ slopes`."""

    columns: Array
    middle: Floats
    slopes: Floats  # (columns, 3)


def principal_bytes(rows: Array, included: Mask | None, threads: int) -> Array:
    """Return the first three principal components of the (n, d) `rows`, as (n, 3) uint8.

    The components are those of the rows that are `included`, and the first comes last.
    """
    levels, projection = np.empty((len(rows), 3), np.uint8), _fit_projection(rows, included)
    n_parts = -(-len(rows) // _ROWS_PER_PART)
    run_parts(_project, n_parts, threads, frozen(rows), projection, levels)
    return levels


def morton_order(rows: Array, threads: int) -> Array:
    """Return the (n,) indices that sort (n, d) `rows` by the Morton code of `principal_bytes`."""
    keys = np.empty(len(rows), np.uint16)
    _sort_keys(principal_bytes(rows, None, threads), keys)
    return np.argsort(keys, kind="stable")


def _fit_projection(rows: Array, included: Mask | None) -> _ByteProjection:
    """Return the projection onto the principal axes of a regular subsample of rows and columns."""
    n_rows, n_columns = rows.shape
    columns = np.linspace(0, n_columns - 1, min(n_columns, _MOST_COLUMNS)).round().astype(np.uint64)
    picks = np.arange(0, n_rows, n_rows // _N_DRAWN | 1)
    picks = picks if included is None else picks[included.ravel()[picks]]
    drawn = rows[picks[:, None], columns].astype(np.float64)
    drawn = drawn[(np.abs(drawn) < 1e150).all(axis=1)]
    slopes = np.zeros((len(columns), 3))
    if not len(drawn):
        return _ByteProjection(columns, np.zeros(len(columns)), slopes)

    middle = drawn.mean(axis=0)
    drawn -= middle
    directions = principal_axes(drawn, 3)
    directions = np.rint(directions * _STEPS)
    first_signs = np.sign(directions[(directions != 0).argmax(axis=0), range(directions.shape[1])])
    slopes[:, : len(first_signs)] = directions * first_signs
    along = np.sort(np.abs((drawn * slopes[:, 0]).sum(axis=1)))
    radius = along[int((1 - _OUTER_SHARE) * len(along))]
    return _ByteProjection(columns, middle, slopes * (128 / radius if radius > 1e-300 else 0))


@kernel
def _project(queue: Array, rows: Array, projection: _ByteProjection, levels: Array) -> None:
    columns, middle, slopes = projection
    for part in claim(queue):
        for number in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, len(rows))):
            row, first, second, third = np.uint64(number), 128.0, 128.0, 128.0
            for place in range(len(columns)):
                gap = rows[row, columns[place]] - middle[place]
                first += gap * slopes[place, 0]
                second += gap * slopes[place, 1]
                third += gap * slopes[place, 2]
            # The last byte is the most significant in a Morton code.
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
