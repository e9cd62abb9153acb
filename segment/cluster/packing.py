"""Rows of numbers as blocks, 64 at a time, and back."""

from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Floats, aligned, frozen
from segment.cluster.blocks import NO_WEIGHTS, Blocks
from segment.jit.compiler import kernel, unrolled
from segment.jit.lanes import WIDTH, prefetch
from segment.jit.parts import claim, run_parts

_VECTORS_PER_PART = 2048
_LOOKAHEAD = 8
_OWN_ORDER = np.empty(0, np.intp)
_NO_STEPS = np.empty((1, 0, WIDTH), np.uint8)


def pack(
    rows: Array, columns: Sequence[int], threads: int = 1, order: Array | None = None
) -> Array:
    """These columns of (n, d) rows, as (blocks, columns, 64). The last row fills the last block."""
    values = aligned((-(-len(rows) // WIDTH), len(columns), WIDTH), rows.dtype)
    per_part = max(1, _VECTORS_PER_PART // max(len(columns), 1))
    n_parts = -(-len(values) // per_part)
    arguments = (
        per_part,
        frozen(rows),
        _OWN_ORDER if order is None else order,
        unrolled(columns, len(columns) == 3),
        values,
    )
    run_parts(_pack, n_parts, min(threads, n_parts // 2), *arguments)
    return values


def unpack(values: Array, n_rows: int) -> Array:
    """The (columns, n) numbers that were packed into (blocks, columns, 64)."""
    return values.swapaxes(0, 1).reshape(values.shape[1], len(values) * WIDTH)[:, :n_rows]


def row_blocks(
    values: Array, n_rows: int, offset: Floats, divisor: Floats, weights: Floats | None = None
) -> Blocks:
    """Packed rows as samples, which have no positions."""
    used = np.full(len(values), -1, np.int64)
    if n_rows % WIDTH:
        used[-1] = (1 << n_rows % WIDTH) - 1
    lane_weights = NO_WEIGHTS
    if weights is not None:
        lane_weights = aligned((len(values), WIDTH), np.float64)
        lane_weights[-1] = weights[-1]
        lane_weights.reshape(-1)[:n_rows] = weights
    corners = np.empty((len(values), 0), np.int32)
    return Blocks(values, used, lane_weights, corners, _NO_STEPS, offset, divisor)


@kernel
def _pack(
    queue: Array, per_part: int, rows: Array, order: Array, columns: Sequence[int], values: Array
) -> None:
    for part in claim(queue):
        for block in range(part * per_part, min((part + 1) * per_part, len(values))):
            for lane in range(WIDTH):
                row = np.uint64(min(block * WIDTH + lane, len(rows) - 1))
                if len(order):
                    ahead = order[min(block * WIDTH + lane + _LOOKAHEAD, len(rows) - 1)]
                    for column in range(0, rows.shape[1], 64 // rows.itemsize):
                        prefetch(rows, (ahead, column))
                    row = np.uint64(order[row])
                for place in range(len(columns)):
                    values[np.uint64(block), place, lane] = rows[row, np.uint64(columns[place])]
