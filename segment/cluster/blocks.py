"""The memory layout of samples: blocks of 64, so that one SIMD vector holds one feature of each.

A sample's place within its block is its lane. Its index is `block * 64 + lane`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned, frozen
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import WIDTH, Lanes, as_lanes, load, multiply_add, prefetch, total, where
from segment.jit.parts import claim, run_parts

GROUP = WIDTH
"""Blocks in a group: as many as there are lanes, so that one vector tests all their boxes."""

NO_WEIGHTS = np.empty((0, WIDTH))

_VECTORS_PER_PART = 2048
_LOOKAHEAD = 8  # How many rows ahead to prefetch
_OWN_ORDER = np.empty(0, np.intp)
_NO_STEPS = np.empty((1, 0, WIDTH), np.uint8)


class Blocks(NamedTuple):
    """Samples in blocks of 64, in their raw units and type.

    The features are the C stored channels and then P positions, each the block's corner plus the
    lane's step. Feature f of a sample is `(raw - offset[f]) / divisor[f]`.
    """

    values: Array  # (blocks, C, 64); an unused lane repeats a used one
    used: Array  # (blocks,) int64, a bit for each lane that holds a sample; never 0
    weights: Floats  # (blocks, 64), or NO_WEIGHTS if every sample counts once
    corners: Array  # (blocks, P) int32
    # Positions from the corner; one block stands for all if they are the same. Positions past the
    # S-th do not change within a block.
    steps: Array  # (blocks or 1, S, 64) uint8
    offset: Floats  # (C + P,)
    divisor: Floats  # (C + P,)


def points_of(blocks: Blocks, indices: Array) -> Floats:
    """Return the (n, features) points of the samples at these (n,) indices."""
    points = np.empty((len(indices), len(blocks.divisor)))
    _read_points(blocks, frozen(indices), points)
    return points


def pack(
    rows: Array, columns: Sequence[int], threads: int = 1, order: Array | None = None
) -> Array:
    """Return these columns of the (n, d) `rows` as a (blocks, columns, 64) array.

    The rows are taken in `order`, if one is given. The last row is repeated to fill the last block.
    """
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
    """Return the (columns, n_rows) array that was packed into (blocks, columns, 64) `values`."""
    return values.swapaxes(0, 1).reshape(values.shape[1], len(values) * WIDTH)[:, :n_rows]


def row_blocks(
    values: Array, n_rows: int, offset: Floats, divisor: Floats, weights: Floats | None = None
) -> Blocks:
    """Return `Blocks` without positions, for `values` from `pack` and any (n_rows,) weights."""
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
def _read_points(blocks: Blocks, indices: Array, points: Floats) -> None:
    for point in range(len(points)):
        block, lane = divmod(indices[point], WIDTH)
        for feature in range(points.shape[1]):
            raw = raw_value(blocks, block, feature, lane)
            points[point, feature] = (raw - blocks.offset[feature]) / blocks.divisor[feature]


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


@inline
def step_lanes(steps: Array, block: int, axis: int) -> Lanes:
    """Return each lane's offset from the block's corner along one axis."""
    if axis >= steps.shape[1]:
        return as_lanes(0, np.uint8)
    return load(steps, (min(block, len(steps) - 1), axis))


@inline
def raw_lanes(blocks: Blocks, block: int, feature: int) -> Lanes:
    """Return one feature of a block's 64 samples, as float64 in raw units."""
    axis = feature - blocks.values.shape[1]
    if axis < 0:
        return as_lanes(load(blocks.values, (block, feature)), np.float64)
    return as_lanes(
        as_lanes(step_lanes(blocks.steps, block, axis), np.int32) + blocks.corners[block, axis],
        np.float64,
    )


@inline
def raw_value(blocks: Blocks, block: int, feature: int, lane: int) -> np.float64:
    """Return one feature of one sample, in raw units."""
    axis = feature - blocks.values.shape[1]
    if axis < 0:
        return np.float64(blocks.values[block, feature, lane])
    position = np.float64(blocks.corners[block, axis])
    if axis < blocks.steps.shape[1]:
        position += blocks.steps[min(block, len(blocks.steps) - 1), axis, lane]
    return position


@inline
def feature_lanes(blocks: Blocks, block: int, feature: int) -> Lanes:
    """Return one feature of a block's 64 samples, as float64 in feature units."""
    raw = raw_lanes(blocks, block, feature)
    return (raw - blocks.offset[feature]) * (1 / blocks.divisor[feature])


@inline
def weight_lanes(blocks: Blocks, block: int) -> Lanes:
    """Return the weights of a block's samples, with 0 in unused lanes."""
    weights = load(blocks.weights, block) if blocks.weights.shape[0] else as_lanes(1, np.float64)
    return where(blocks.used[block], weights, 0)


@inline
def sums_exactly(blocks: Blocks) -> bool:
    """Return whether float32 sums a block exactly, as it does unweighted 8- or 16-bit integers."""
    is_integer = isinstance(blocks.values.dtype.type(0), (np.uint8, np.uint16, np.int16))
    return is_integer and not len(blocks.weights)


@inline
def integer_total(blocks: Blocks, block: int, feature: int, ones: Lanes, count: int) -> float:
    """Return the sum of a raw feature over the `count` lanes that are 1 in `ones`.

    The blocks must be such that `sums_exactly` holds.
    """
    axis = feature - blocks.values.shape[1]
    if axis < 0:
        return np.float64(total(ones * load(blocks.values, (block, feature))))
    steps = total(ones * step_lanes(blocks.steps, block, axis))
    return np.float64(steps) + np.float64(blocks.corners[block, axis]) * count


@inline
def distance_lanes(blocks: Blocks, block: int, points: Floats, point: int) -> Lanes:
    """Return the squared distances from a block's 64 samples to `points[point]`."""
    distances = as_lanes(0, np.float64)
    for feature in range(points.shape[1]):
        gaps = feature_lanes(blocks, block, feature) - points[point, feature]
        distances = multiply_add(gaps, gaps, distances)
    return distances


@inline
def blocks_between(blocks: Blocks, first_group: int, stop_group: int) -> range:
    """Return the indices of the blocks in a range of groups."""
    return range(first_group * GROUP, min(stop_group * GROUP, blocks.used.shape[0]))
