"""The assignment step: a kernel that labels every sample and updates each cluster's sums.

The centres are narrowed down three times: by the bounding box of a group of blocks, by that of a
block, and then for each sample. All three run in float32 with a bound on the rounding error. Near
ties are decided in float64, so every label is the one that plain float64 would give.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.blocks import (
    GROUP,
    Blocks,
    integer_total,
    raw_lanes,
    sums_exactly,
    weight_lanes,
)
from segment.cluster.pruning import prune_by_boxes, prune_by_elkan_bounds, renew_elkan_bounds
from segment.cluster.samples import Boxes
from segment.cluster.scoring import MANY_FEATURES, Scratch, label_block, read_row, set_terms
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    absolute,
    as_lanes,
    bits,
    count_lanes,
    first_lane,
    first_lanes,
    load,
    prefetch,
    store,
    total,
    where,
)
from segment.jit.parts import claim

MIXED = -1
_LOOKAHEAD = 6  # How many blocks ahead to prefetch
_BULK_MOVE = 8  # From this many samples on, masked vector sums beat adding them one by one.


class AssignmentState(NamedTuple):
    """What one assignment step passes to the next. Label k marks a sample with no cluster yet."""

    labels: Array  # (blocks, 64) uint16
    owners: Array  # (groups × 64,) int32: the label that all of a block has, or MIXED
    # (parts, k + 1, features + 2), or no parts to skip them: each cluster's weighted raw features,
    # its weight, and the magnitude of all that was subtracted, which bounds the rounding error.
    sums: Floats
    elkan_bounds: Floats  # (blocks, k), or empty if they are not kept


@kernel
def assign(
    queue: Array,
    blocks: Blocks,
    boxes: Boxes,
    parts: Array,
    centers: Floats,
    state: AssignmentState,
    scratch: Scratch,
) -> None:
    """Update `state` for the (k, features) `centers`, in the parts that this thread claims."""
    root, candidates, lists = boxes.anchors[-1], scratch.every_center, scratch.of_groups
    n_listed = parts[0]
    for part in claim(queue):
        for group in range(parts[part], parts[part + 1]):
            index = group % WIDTH
            if group >= n_listed:  # Prune 64 groups at once; parts are claimed in rising order.
                first = group - index
                n_listed = min(first + WIDTH, parts[-1])
                set_terms(blocks, root, centers, candidates, scratch)
                prune_by_boxes(
                    boxes, boxes.first_group + first, n_listed - first, candidates, lists, scratch
                )
            left = lists.slots[index, : lists.lengths[index]]
            _assign_group(blocks, boxes, group, centers, left, part, state, scratch)


@inline
def _assign_group(
    blocks: Blocks,
    boxes: Boxes,
    group: int,
    centers: Floats,
    candidates: Array,
    part: int,
    state: AssignmentState,
    scratch: Scratch,
) -> None:
    """Label the blocks of one group, whose nearest centres are all among the `candidates`."""
    first, anchor, lists = group * GROUP, boxes.anchors[group], scratch.of_blocks
    if len(candidates) == 1 and bits(load(state.owners, first) == candidates[0]) == -1:
        return
    n_blocks = min(GROUP, blocks.used.shape[0] - first)
    set_terms(blocks, anchor, centers, candidates, scratch)
    closest = prune_by_boxes(boxes, first, n_blocks, candidates, lists, scratch)
    single = bits(load(lists.lengths, 0) == 1)
    pending = ~(single & bits(closest == load(state.owners, first))) & first_lanes(n_blocks)
    has_elkan_bounds = len(scratch.features) >= MANY_FEATURES and len(state.elkan_bounds) > 0
    # Blocks are visited too irregularly for the processor to guess what to fetch.
    ahead = pending
    for _ in range(_LOOKAHEAD):
        ahead = _prefetch_next(blocks, first, ahead, state, scratch)
    while pending:
        ahead = _prefetch_next(blocks, first, ahead, state, scratch)
        index = first_lane(pending)
        pending &= pending - 1
        block, count = first + index, int(lists.lengths[index])
        if has_elkan_bounds:
            count = prune_by_elkan_bounds(
                state.elkan_bounds, block, candidates, lists.slots[index, :count]
            )
        slots = lists.slots[index, :count]
        if count == 1:
            state.owners[block] = owner = candidates[slots[0]]
            labels = as_lanes(owner, np.uint16)
        else:
            state.owners[block] = MIXED
            labels = label_block(blocks, block, anchor, centers, candidates, slots, scratch)
            if has_elkan_bounds:
                renew_elkan_bounds(state.elkan_bounds, block, candidates, slots, scratch)
        moved = ~bits(labels == load(state.labels, block)) & blocks.used[block]
        if moved:
            if state.sums.shape[0]:
                store(scratch.chosen, 0, labels)
                _move(blocks, block, moved, part, state, scratch)
            store(state.labels, block, labels)


@inline
def _prefetch_next(
    blocks: Blocks, first: int, ahead: int, state: AssignmentState, scratch: Scratch
) -> int:
    """Prefetch the first block in the bit mask `ahead`, and return the mask without it."""
    if ahead:
        block = first + first_lane(ahead)
        prefetch(state.labels, block)
        prefetch(state.labels, (block, WIDTH // 2))
        for channel in range(min(len(scratch.channels), 4)):
            prefetch(blocks.values, (block, channel))
        for axis in range(len(scratch.features) - len(scratch.channels)):
            prefetch(blocks.steps, (min(block, len(blocks.steps) - 1), axis))
    return ahead & (ahead - 1)


@inline
def _move(
    blocks: Blocks, block: int, moved: int, part: int, state: AssignmentState, scratch: Scratch
) -> None:
    """Move the samples in the bit mask `moved` from their old clusters' sums to their new ones.

    The old labels are in `state.labels`, and the new ones in `scratch.chosen`.
    """
    sums, labels, n_features = state.sums, scratch.chosen, len(scratch.features)
    while moved:
        lane = first_lane(moved)
        old, new = state.labels[block, lane], labels[lane]
        alike = moved
        if count_lanes(moved) >= _BULK_MOVE:
            alike &= bits(load(state.labels, block) == old) & bits(load(labels, 0) == new)
        magnitude, count = 0.0, count_lanes(alike)
        if count < _BULK_MOVE:
            weight = blocks.weights[block, lane] if blocks.weights.shape[0] else 1.0
            read_row(blocks, block, lane, scratch)
            magnitude = _transfer_row(sums, part, old, new, weight, scratch)
            alike = moved & -moved
        elif sums_exactly(blocks):
            weight, ones = np.float64(count), where(alike, as_lanes(1, np.float32), 0)
            for feature in range(n_features):
                _transfer(
                    sums,
                    part,
                    old,
                    new,
                    feature,
                    integer_total(blocks, block, feature, ones, count),
                )
        else:
            weights = where(alike, weight_lanes(blocks, block), 0)
            weight = total(weights)
            for feature in range(n_features):
                amount = total(raw_lanes(blocks, block, feature) * weights)
                magnitude += _transfer(sums, part, old, new, feature, amount)
        moved ^= alike
        _transfer(sums, part, old, new, n_features, weight)
        sums[part, old, n_features + 1] += magnitude


@inline
def _transfer_row(
    sums: Floats, part: int, old: int, new: int, weight: float, scratch: Scratch
) -> float:
    """Move the weighted `scratch.row` between two clusters' sums, and return its L1 norm."""
    n_features, magnitude = len(scratch.features), 0.0
    for first in range(0, n_features - WIDTH + 1, WIDTH):
        amounts = load(scratch.row, first) * weight
        store(sums, (part, old, first), load(sums, (part, old, first)) - amounts)
        store(sums, (part, new, first), load(sums, (part, new, first)) + amounts)
        magnitude += total(absolute(amounts))
    for feature in range(n_features - n_features % WIDTH, n_features):
        amount = scratch.row[np.uint64(feature)] * weight
        magnitude += _transfer(sums, part, old, new, feature, amount)
    return magnitude


@inline
def _transfer(sums: Floats, part: int, old: int, new: int, column: int, amount: float) -> float:
    """Move `amount` between one column of two clusters' sums, and return its absolute value."""
    sums[np.uint64(part), old, np.uint64(column)] -= amount
    sums[np.uint64(part), new, np.uint64(column)] += amount
    return abs(amount)
