"""Samples that are ready to cluster: their blocks, bounding boxes and moments."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.blocks import (
    GROUP,
    Blocks,
    blocks_between,
    points_of,
    raw_lanes,
    step_lanes,
    sums_exactly,
    weight_lanes,
)
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    as_real,
    count_lanes,
    largest,
    load,
    multiply_add,
    smallest,
    store,
    total,
    where,
)
from segment.jit.parts import claim, run_parts

MAX_PARTS = 64
_VECTORS_PER_PART = 1024
_PARTS_PER_THREAD = 3  # Waking a thread for less work than this costs more than it saves.


class Moments(NamedTuple):
    """The total weight of the samples, and the weighted mean and variance of each feature."""

    weight: float
    mean: Floats
    variance: Floats

    @property
    def scatter(self) -> float:
        """The total sum of squares about the mean, which is the inertia of a single cluster."""
        return self.weight * float(self.variance.sum())


class Boxes(NamedTuple):
    """The axis-aligned bounding box of every block and every group, in feature units.

    Each box is measured from an anchor, a point near it, so that float32 is precise enough. A
    block's box is measured from its group's anchor. The groups' boxes come after those of the
    blocks, from `first_group` on, and are measured from the last anchor.
    """

    anchors: Floats  # (groups + 1, features), in raw units
    middles: Array  # (features, boxes) float32
    halves: Array  # (features, boxes) float32, half of each side
    first_group: int


class Samples:
    """Blocks with their bounding boxes, divided into parts for threads to share.

    The parts depend on the data alone, so that no result depends on the number of threads.
    """

    def __init__(self, blocks: Blocks, threads: int) -> None:
        self.blocks = blocks
        self.n_blocks, self.n_features = len(blocks.used), len(blocks.divisor)
        self.n_groups = -(-self.n_blocks // GROUP)
        wanted = self.n_blocks * self.n_features // _VECTORS_PER_PART
        self.parts = self.cut(min(wanted, MAX_PARTS))
        self.threads = max(1, min(threads, wanted // _PARTS_PER_THREAD, MAX_PARTS))
        self.max_threads = threads
        self.boxes = bounding_boxes(blocks, self.parts, self.threads)

    def cut(self, n_parts: int) -> Array:
        """Return the first group of each of up to `n_parts` equal parts, and then the end."""
        n_parts = max(1, min(n_parts, self.n_groups))
        return np.arange(n_parts + 1) * self.n_groups // n_parts

    def rescaled(self, factors: Floats) -> Self:
        """Return the same samples with each feature divided by its factor."""
        divisor = self.blocks.divisor * factors
        return type(self)(self.blocks._replace(divisor=divisor), self.max_threads)

    @cached_property
    def count(self) -> int:
        """The number of samples, regardless of their weights."""
        return int(np.bitwise_count(self.blocks.used.view(np.uint64)).sum())

    @cached_property
    def min_weight(self) -> float:
        """The smallest weight of any sample, or 1 if that is less."""
        return float(self.blocks.weights.min(initial=1))

    @cached_property
    def moments(self) -> Moments:
        anchors = self.boxes.anchors[:-1]
        weights, first, second = sums = np.empty((3, *anchors.shape))
        run_parts(
            _sum_moments, len(self.parts) - 1, self.threads, self.blocks, self.parts, anchors, sums
        )
        weight = float(weights[:, 0].sum())
        with np.errstate(over="ignore", invalid="ignore"):
            mean = anchors[0] + (first + weights * (anchors - anchors[0])).sum(axis=0) / weight
            shift = anchors - mean
            scatter = (second + shift * (2 * first + weights * shift)).sum(axis=0)
            variance = np.maximum(scatter, 0) / weight / self.blocks.divisor**2
        return Moments(weight, self.to_features(mean), variance)

    def deviations(self) -> Floats:
        """Return each feature's standard deviation, or 1 where the feature is constant."""
        deviations = np.sqrt(self.moments.variance)
        return np.where(deviations > 1e-14 * np.abs(self.moments.mean), deviations, 1.0)

    def to_features(self, raw: Floats) -> Floats:
        """Return (..., features) raw values in feature units."""
        return (raw - self.blocks.offset) / self.blocks.divisor

    def points(self, indices: Array) -> Floats:
        """Return the (n, features) points of the samples at these (n,) indices."""
        return points_of(self.blocks, indices)

    def weights(self, indices: Array) -> Floats:
        """Return the (n,) weights of the samples at these indices."""
        weights = self.blocks.weights
        return weights.ravel()[indices] if len(weights) else np.ones(len(indices))


def bounding_boxes(blocks: Blocks, parts: Array, threads: int) -> Boxes:
    """Return the boxes of all blocks and groups. `parts` is as from `Samples.cut`."""
    n_groups, n_features = int(parts[-1]), len(blocks.divisor)
    first_group = n_groups * GROUP
    middles, halves = sides = aligned(
        (2, n_features, first_group + (n_groups // WIDTH + 2) * WIDTH), np.float32
    )
    sides[..., first_group:] = 0
    boxes = Boxes(np.empty((n_groups + 1, n_features)), middles, halves, first_group)
    low, high = extents = np.empty((2, n_groups, n_features))
    # An anchor has to survive being subtracted from the samples in their own precision.
    # For positions it is a whole number, so that no rounding happens before they cancel.
    rounded = np.empty((threads, 8), np.promote_types(blocks.values.dtype, np.float32))
    scratch = [(np.empty((2, GROUP)), slot) for slot in rounded]
    run_parts(_find_boxes, len(parts) - 1, threads, blocks, parts, boxes, extents, private=scratch)

    groups = slice(first_group, first_group + n_groups)
    with np.errstate(all="ignore"):  # An infinite box rules out no centre, which is still right.
        boxes.anchors[-1] = root = boxes.anchors[:-1].sum(axis=0) / n_groups
        middles[:, groups] = (((low - root) + (high - root)) / (2 * blocks.divisor)).T
        halves[:, groups] = ((high - low) / (2 * blocks.divisor)).T
    return boxes


@kernel
def _find_boxes(
    queue: Array,
    blocks: Blocks,
    parts: Array,
    boxes: Boxes,
    extents: Floats,
    scratch: tuple[Floats, Array],
) -> None:
    """Fill in the anchors, the blocks' boxes and the (2, groups, features) raw `extents`."""
    ends, rounded = scratch
    for part in claim(queue):
        for group in range(parts[part], parts[part + 1]):
            for feature in range(blocks.divisor.shape[0]):
                axis = feature - blocks.values.shape[1]
                lowest, highest, middles, count = np.inf, -np.inf, 0.0, 0
                for block in blocks_between(blocks, group, group + 1):
                    if axis < 0:
                        values = load(blocks.values, (block, feature))
                        low, high = np.float64(smallest(values)), np.float64(largest(values))
                    else:
                        steps = step_lanes(blocks.steps, block, axis)
                        corner = np.float64(blocks.corners[block, axis])
                        low, high = corner + smallest(steps), corner + largest(steps)
                    ends[0, count], ends[1, count] = low, high
                    lowest, highest = min(lowest, low), max(highest, high)
                    middles += (low + high) / 2
                    count += 1
                rounded[0] = middles / count if axis < 0 else middles // count
                boxes.anchors[group, feature] = anchor = rounded[0]
                extents[0, group, feature], extents[1, group, feature] = lowest, highest
                lows, highs = load(ends, 0) - anchor, load(ends, 1) - anchor
                half = 0.5 / blocks.divisor[feature]
                store(boxes.middles, (feature, group * GROUP), (lows + highs) * half)
                store(boxes.halves, (feature, group * GROUP), (highs - lows) * half)


@kernel
def _sum_moments(queue: Array, blocks: Blocks, parts: Array, anchors: Floats, sums: Floats) -> None:
    """Fill the (3, groups, features) `sums` with the moments 0 to 2 about each group's anchor."""
    n_channels = blocks.values.shape[1]
    for part in claim(queue):
        for group in range(parts[part], parts[part + 1]):
            weights = as_lanes(0, np.float64)
            for block in blocks_between(blocks, group, group + 1):
                weights += weight_lanes(blocks, block)
            for feature in range(anchors.shape[1]):
                anchor = anchors[group, feature]
                if sums_exactly(blocks) and (blocks.values.itemsize == 1 or feature >= n_channels):
                    first, second = _moments_of_bytes(blocks, group, feature, anchor)
                else:
                    first, second = _moments(blocks, group, feature, anchor)
                sums[0, group, feature] = total(weights)
                sums[1, group, feature] = first
                sums[2, group, feature] = second


@inline
def _moments(blocks: Blocks, group: int, feature: int, anchor: float) -> tuple[float, float]:
    """Return a group's weighted sums of (x − anchor) and of (x − anchor)² for one feature."""
    first = second = as_lanes(0, np.float64)
    for block in blocks_between(blocks, group, group + 1):
        gaps = weighted = raw_lanes(blocks, block, feature) - anchor
        if len(blocks.weights) or blocks.used[block] != -1:
            weighted = gaps * weight_lanes(blocks, block)
        first += weighted
        second = multiply_add(weighted, gaps, second)
    return total(first), total(second)


@inline
def _moments_of_bytes(
    blocks: Blocks, group: int, feature: int, anchor: float
) -> tuple[float, float]:
    """Return the same as `_moments` for unweighted bytes, which float32 sums exactly and faster."""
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
