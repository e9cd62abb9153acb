"""How samples lie in memory, and how kernels read them."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, Lanes, as_lanes, load, multiply_add, total, where

GROUP = WIDTH
"""Blocks in a group: as many as there are lanes, so that one vector tests all their boxes."""

NO_WEIGHTS = np.empty((0, WIDTH))


class Blocks(NamedTuple):
    """Samples in blocks of 64, in their raw units.

    The features are the C stored channels and then P positions, which follow from where the block
    lies. Feature f of a sample is `(raw - offset[f]) / divisor[f]`.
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
    """The features of the samples at these places, which count lanes through the blocks."""
    points = np.empty((len(indices), len(blocks.divisor)))
    _read_points(blocks, frozen(indices), points)
    return points


@kernel
def _read_points(blocks: Blocks, indices: Array, points: Floats) -> None:
    for point in range(len(points)):
        block, lane = divmod(indices[point], WIDTH)
        for feature in range(points.shape[1]):
            raw = raw_value(blocks, block, feature, lane)
            points[point, feature] = (raw - blocks.offset[feature]) / blocks.divisor[feature]


@inline
def step_lanes(steps: Array, block: int, axis: int) -> Lanes:
    if axis >= steps.shape[1]:
        return as_lanes(0, np.uint8)
    return load(steps, (min(block, len(steps) - 1), axis))


@inline
def raw_lanes(blocks: Blocks, block: int, feature: int) -> Lanes:
    axis = feature - blocks.values.shape[1]
    if axis < 0:
        return as_lanes(load(blocks.values, (block, feature)), np.float64)
    return as_lanes(
        as_lanes(step_lanes(blocks.steps, block, axis), np.int32) + blocks.corners[block, axis],
        np.float64,
    )


@inline
def raw_value(blocks: Blocks, block: int, feature: int, lane: int) -> np.float64:
    axis = feature - blocks.values.shape[1]
    if axis < 0:
        return np.float64(blocks.values[block, feature, lane])
    position = np.float64(blocks.corners[block, axis])
    if axis < blocks.steps.shape[1]:
        position += blocks.steps[min(block, len(blocks.steps) - 1), axis, lane]
    return position


@inline
def feature_lanes(blocks: Blocks, block: int, feature: int) -> Lanes:
    raw = raw_lanes(blocks, block, feature)
    return (raw - blocks.offset[feature]) * (1 / blocks.divisor[feature])


@inline
def weight_lanes(blocks: Blocks, block: int) -> Lanes:
    weights = load(blocks.weights, block) if blocks.weights.shape[0] else as_lanes(1, np.float64)
    return where(blocks.used[block], weights, 0)


@inline
def is_whole(blocks: Blocks) -> bool:
    """Whether float32 sums a block exactly: its samples are integers, and each counts once."""
    is_integer = isinstance(blocks.values[0, 0, 0], (np.uint8, np.uint16, np.int16))
    return is_integer and not len(blocks.weights)


@inline
def whole_total(blocks: Blocks, block: int, feature: int, ones: Lanes, count: int) -> float:
    """The sum of a raw feature over the `count` lanes that are 1 in `ones`, if `is_whole`."""
    axis = feature - blocks.values.shape[1]
    if axis < 0:
        return np.float64(total(ones * load(blocks.values, (block, feature))))
    steps = total(ones * step_lanes(blocks.steps, block, axis))
    return np.float64(steps) + np.float64(blocks.corners[block, axis]) * count


@inline
def distance_lanes(blocks: Blocks, block: int, points: Floats, point: int) -> Lanes:
    """Squared distances from the samples of a block to `points[point]`."""
    distances = as_lanes(0, np.float64)
    for feature in range(points.shape[1]):
        gaps = feature_lanes(blocks, block, feature) - points[point, feature]
        distances = multiply_add(gaps, gaps, distances)
    return distances


@inline
def blocks_between(blocks: Blocks, first_group: int, stop_group: int) -> range:
    return range(first_group * GROUP, min(stop_group * GROUP, blocks.used.shape[0]))
