"""Bounding boxes of blocks and of their groups, which let the assignment skip far centres."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.blocks import GROUP, Blocks, blocks_between, step_lanes
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, largest, load, smallest, store
from segment.jit.parts import claim, run_parts


class Boxes(NamedTuple):
    """Boxes in feature units, each measured from an anchor near it so that float32 is enough.

    A block's box is measured from its group's anchor. The groups' boxes come after those of the
    blocks, from `first_group` on, and are measured from the last anchor.
    """

    anchors: Floats  # (groups + 1, features), in raw units
    middles: Array  # (features, boxes) float32
    halves: Array  # (features, boxes) float32, half of each side
    first_group: int


def bound(blocks: Blocks, parts: Array, threads: int) -> Boxes:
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
    run_parts(_bound, len(parts) - 1, threads, blocks, parts, boxes, extents, private=scratch)

    groups = slice(first_group, first_group + n_groups)
    with np.errstate(all="ignore"):  # An infinite box rules out no centre, which is still right.
        boxes.anchors[-1] = root = boxes.anchors[:-1].sum(axis=0) / n_groups
        middles[:, groups] = (((low - root) + (high - root)) / (2 * blocks.divisor)).T
        halves[:, groups] = ((high - low) / (2 * blocks.divisor)).T
    return boxes


@kernel
def _bound(
    queue: Array,
    blocks: Blocks,
    parts: Array,
    boxes: Boxes,
    extents: Floats,
    scratch: tuple[Floats, Array],
) -> None:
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
                        steps, corner = (
                            step_lanes(blocks.steps, block, axis),
                            np.float64(blocks.corners[block, axis]),
                        )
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
