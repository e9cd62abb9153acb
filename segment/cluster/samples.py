"""A set of samples that is ready to cluster: its blocks, and what is measured from them once."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.blocks import (
    GROUP,
    Blocks,
    blocks_between,
    is_whole,
    points_of,
    raw_lanes,
    step_lanes,
    weight_lanes,
)
from segment.cluster.boxes import bound
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import as_lanes, as_real, count_lanes, load, multiply_add, total, where
from segment.jit.parts import claim, run_parts

MAX_PARTS = 64
_VECTORS_PER_PART = 1024
_PARTS_PER_THREAD = 3  # Waking a thread for less work than this costs more than it saves.


class Moments(NamedTuple):
    weight: float
    mean: Floats
    variance: Floats

    @property
    def scatter(self) -> float:
        """The inertia of a single cluster."""
        return self.weight * float(self.variance.sum())


class Samples:
    """Blocks with their boxes, cut into parts for threads to share."""

    def __init__(self, blocks: Blocks, threads: int) -> None:
        self.blocks = blocks
        self.n_blocks, self.n_features = len(blocks.used), len(blocks.divisor)
        self.n_groups = -(-self.n_blocks // GROUP)
        wanted = self.n_blocks * self.n_features // _VECTORS_PER_PART
        self.parts = self.cut(min(wanted, MAX_PARTS))
        self.threads = max(1, min(threads, wanted // _PARTS_PER_THREAD, MAX_PARTS))
        self.max_threads = threads
        self.boxes = bound(blocks, self.parts, self.threads)

    def cut(self, n_parts: int) -> Array:
        """The groups at which up to `n_parts` equal parts start, and then the end."""
        n_parts = max(1, min(n_parts, self.n_groups))
        return np.arange(n_parts + 1) * self.n_groups // n_parts

    def rescaled(self, factors: Floats) -> Self:
        """The same samples with each feature divided by its factor."""
        divisor = self.blocks.divisor * factors
        return type(self)(self.blocks._replace(divisor=divisor), self.max_threads)

    @cached_property
    def count(self) -> int:
        """How many samples are stored, whatever they weigh."""
        return int(np.bitwise_count(self.blocks.used.view(np.uint64)).sum())

    @cached_property
    def lightest(self) -> float:
        return float(self.blocks.weights.min(initial=1))

    @cached_property
    def moments(self) -> Moments:
        anchors = self.boxes.anchors[:-1]
        weights, first, second = sums = np.empty((3, *anchors.shape))
        run_parts(
            _sum_powers, len(self.parts) - 1, self.threads, self.blocks, self.parts, anchors, sums
        )
        weight = float(weights[:, 0].sum())
        with np.errstate(over="ignore", invalid="ignore"):
            mean = anchors[0] + (first + weights * (anchors - anchors[0])).sum(axis=0) / weight
            shift = anchors - mean
            scatter = (second + shift * (2 * first + weights * shift)).sum(axis=0)
            variance = np.maximum(scatter, 0) / weight / self.blocks.divisor**2
        return Moments(weight, self.to_features(mean), variance)

    def deviations(self) -> Floats:
        """Each feature's standard deviation, or 1 where it is constant: what standardizes it."""
        deviations = np.sqrt(self.moments.variance)
        return np.where(deviations > 1e-14 * np.abs(self.moments.mean), deviations, 1.0)

    def to_features(self, raw: Floats) -> Floats:
        return (raw - self.blocks.offset) / self.blocks.divisor

    def points(self, indices: Array) -> Floats:
        return points_of(self.blocks, indices)

    def weights(self, indices: Array) -> Floats:
        weights = self.blocks.weights
        return weights.ravel()[indices] if len(weights) else np.ones(len(indices))


@kernel
def _sum_powers(queue: Array, blocks: Blocks, parts: Array, anchors: Floats, sums: Floats) -> None:
    """Sum the weights times the powers 0, 1 and 2 of the distance from each group's anchor."""
    n_channels = blocks.values.shape[1]
    for part in claim(queue):
        for group in range(parts[part], parts[part + 1]):
            weights = as_lanes(0, np.float64)
            for block in blocks_between(blocks, group, group + 1):
                weights += weight_lanes(blocks, block)
            for feature in range(anchors.shape[1]):
                anchor = anchors[group, feature]
                if is_whole(blocks) and (blocks.values.itemsize == 1 or feature >= n_channels):
                    first, second = _powers_of_bytes(blocks, group, feature, anchor)
                else:
                    first, second = _powers(blocks, group, feature, anchor)
                sums[0, group, feature] = total(weights)
                sums[1, group, feature] = first
                sums[2, group, feature] = second


@inline
def _powers(blocks: Blocks, group: int, feature: int, anchor: float) -> tuple[float, float]:
    first = second = as_lanes(0, np.float64)
    for block in blocks_between(blocks, group, group + 1):
        gaps = weighted = raw_lanes(blocks, block, feature) - anchor
        if len(blocks.weights) or blocks.used[block] != -1:
            weighted = gaps * weight_lanes(blocks, block)
        first += weighted
        second = multiply_add(weighted, gaps, second)
    return total(first), total(second)


@inline
def _powers_of_bytes(
    blocks: Blocks, group: int, feature: int, anchor: float
) -> tuple[float, float]:
    """A block's bytes and their squares add up exactly in float32, which is far quicker."""
    axis, first, second = feature - blocks.values.shape[1], 0.0, 0.0
    for block in blocks_between(blocks, group, group + 1):
        if axis < 0:
            values, shift = as_lanes(load(blocks.values, (block, feature)), np.float32), -anchor
        else:
            values = as_real(step_lanes(blocks.steps, block, axis))
            shift = blocks.corners[block, axis] - anchor
        if blocks.used[block] != -1:
            values = where(blocks.used[block], values, 0)
        summed, shifts = np.float64(total(values)), shift * count_lanes(blocks.used[block])
        first += summed + shifts
        second += total(values * values) + shift * (2 * summed + shifts)
    return first, second
