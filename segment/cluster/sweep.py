"""Labelling an image once, straight from its rows.

For a single assignment to few centres, laying out blocks and boxes costs more than they save.
"""

from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask
from segment.cluster.blocks import Blocks
from segment.cluster.ranking import label_block
from segment.cluster.scratch import Scratch, new_scratch, set_terms
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, first_lanes, load_third, store
from segment.jit.parts import claim, spread

MOST_CENTERS = 64
_RUNS_PER_PART = 2048
_ALONG_A_ROW = np.array([[np.arange(WIDTH), np.zeros(WIDTH)]], np.uint8)
_NO_WEIGHTS = np.empty((0, WIDTH))


def sweep(
    image: Array,
    included: Mask | None,
    axes: Sequence[int],
    units: tuple[Floats, Floats],
    centers: Floats,
    tie_order: Array,
    threads: int,
) -> Array:
    """1 + the index of each pixel's nearest centre, by all channels and both axes or neither."""
    labels = np.empty(image.shape[:2], np.uint8)
    height, width = image.shape[:2] if axes else (1, labels.size)
    n_parts = -(-height * -(-width // WIDTH) // _RUNS_PER_PART)
    spaces = []
    for _ in range(min(threads, n_parts)):
        values, corner = (
            np.zeros((1, image.shape[2], WIDTH), image.dtype),
            np.empty((1, len(axes)), np.int32),
        )
        run = Blocks(values, np.empty(1, np.int64), _NO_WEIGHTS, corner, _ALONG_A_ROW, *units)
        spaces.append((run, new_scratch(run, len(centers)), np.empty((1, centers.shape[1]))))
    arguments = frozen(image).reshape(-1), width, frozen(centers), tie_order, labels.reshape(-1)
    spread(_sweep, n_parts, threads, *arguments, kernel_mask(included).reshape(-1), private=spaces)
    return labels


@kernel
def _sweep(
    queue: Array,
    image: Array,
    width: int,
    centers: Floats,
    tie_order: Array,
    labels: Array,
    included: Mask,
    space: tuple[Blocks, Scratch, Floats],
) -> None:
    run, scratch, anchors = space
    for feature in range(centers.shape[1]):  # Any point near the data will do, if float32 holds it.
        raw = centers[len(centers) // 2, feature] * run.divisor[feature] + run.offset[feature]
        anchors[0, feature] = np.float32(raw if abs(raw) < 1e30 else 0)
    for slot in range(len(centers)):
        scratch.lists[0, slot], scratch.lists[1, slot] = tie_order[slot], slot
    scratch.lengths[1] = len(centers)
    set_terms(run, anchors, 0, centers, 0, len(centers), scratch)

    per_row = (width + WIDTH - 1) // WIDTH
    for part in claim(queue):
        y, x = part * _RUNS_PER_PART // per_row, part * _RUNS_PER_PART % per_row * WIDTH
        for _ in range(min(_RUNS_PER_PART, len(labels) // width * per_row - part * _RUNS_PER_PART)):
            first, count = y * width + x, min(WIDTH, width - x)
            if len(scratch.features) > len(scratch.channels):
                run.corners[0, 0], run.corners[0, 1] = x, y
            _read_run(image, included, first, count, run, scratch)
            ids = label_block(run, anchors, 0, 0, centers, 0, 1, scratch) + 1
            if run.used[0] == -1:
                store(labels, first, ids)
            else:
                store(scratch.chosen, 0, ids)
                for lane in range(count):
                    labels[first + lane] = scratch.chosen[lane] * (run.used[0] >> lane & 1)
            y, x = (y, x + WIDTH) if x + WIDTH < width else (y + 1, 0)


@inline
def _read_run(
    image: Array, included: Mask, first: int, count: int, run: Blocks, scratch: Scratch
) -> None:
    depth = len(scratch.channels)
    if count == WIDTH and depth == 3:
        store(run.values, (0, 0), load_third(image, first * 3, 0))
        store(run.values, (0, 1), load_third(image, first * 3, 1))
        store(run.values, (0, 2), load_third(image, first * 3, 2))
    else:
        for channel in range(depth):
            for lane in range(count):
                run.values[0, channel, lane] = image[np.uint64((first + lane) * depth + channel)]
    run.used[0] = first_lanes(count)
    if len(included):
        used = 0
        for lane in range(count):
            used |= included[np.uint64(first + lane)] << lane
        run.used[0] = used
