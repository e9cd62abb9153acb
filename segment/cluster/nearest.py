"""The kernel that gives every sample its nearest centre, and keeps each cluster's sums.

It narrows the centres three times: to those that could win somewhere in a group's box, then in a
block's box, then for each sample. All that runs in float32 with a bound on its error. Whatever is
too close to call goes to float64, so a label is always the one that plain float64 would give.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.blocks import GROUP, Blocks, raw_lanes, raw_value, step_lanes, weight_lanes
from segment.cluster.boxes import Boxes
from segment.jit.compiler import inline, kernel, unrolled
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    absolute,
    as_lanes,
    as_real,
    bits,
    count_lanes,
    first_lane,
    first_lanes,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    store,
    total,
    where,
)
from segment.jit.parts import claim

MIXED = -1
_ROUNDOFF = 2.0**-24
_FEW_FEATURES = 5
_MOST_BOXED_FEATURES = 64  # With more, boxes are too roomy to rule anything out.
_LOOKAHEAD = 6
_UNDERFLOW = 1e-30
_BULK_MOVE = 8  # From this many samples on, masked vector sums beat adding them one by one.


class State(NamedTuple):
    """What one assignment leaves for the next. Label k means that a sample has no cluster yet."""

    labels: Array  # (blocks, 64) uint16
    owners: Array  # (groups × 64,) int32: the centre that took a block whole, or MIXED
    # (parts, k + 1, features + 2), or no parts to skip them: each cluster's weighted raw features,
    # its weight, and the magnitude of all that was subtracted, which bounds the rounding error.
    sums: Floats


class Scratch(NamedTuple):
    """One thread's working space. A slot is a centre's place in the list being examined."""

    # The centres that may win in each of 64 groups, then the slots that may win in each of 64
    # blocks, then the numbers 0..k.
    lists: Array  # (129, k + 1) int32
    lengths: Array  # (128,) int32
    # A slot's score for x is terms · (x, 1) = |x − centre|² − |x|².
    terms: Array  # (k + 1, features + 1) float32
    scores: Array  # (k + 3, 64) float32
    points: Array  # (features, 64) float32: samples or box middles, from their anchor
    leaders: Array  # (features, 64) float32: the terms of each box's best slot
    scales: Array  # (features,) float64: 1 / divisor
    chosen: Array  # (64,) uint16
    channels: Sequence[int]  # Only the lengths of these two are used.
    features: Sequence[int]


def new_scratch(blocks: Blocks, n_centers: int) -> Scratch:
    n_features = len(blocks.divisor)
    lists = np.empty((2 * WIDTH + 1, n_centers + 1), np.int32)
    lists[-1] = np.arange(n_centers + 1)
    vectors = aligned((n_centers + 3 + 2 * n_features, WIDTH), np.float32)
    n_channels = blocks.values.shape[1]
    is_colour = n_channels == 3 and n_features in (3, 5) and blocks.values.dtype != np.float64
    return Scratch(
        lists,
        np.empty(2 * WIDTH, np.int32),
        np.empty((n_centers + 1, n_features + 1), np.float32),
        vectors[2 * n_features :],
        vectors[:n_features],
        vectors[n_features : 2 * n_features],
        1 / blocks.divisor,
        np.empty(WIDTH, np.uint16),
        unrolled(range(n_channels), is_colour),
        unrolled(range(n_features), is_colour),
    )


@kernel
def assign(
    queue: Array,
    blocks: Blocks,
    boxes: Boxes,
    parts: Array,
    centers: Floats,
    state: State,
    scratch: Scratch,
) -> None:
    every_center, root = 2 * WIDTH, boxes.anchors.shape[0] - 1
    for part in claim(queue):
        for first in range(parts[part], parts[part + 1], WIDTH):
            n_groups = min(WIDTH, parts[part + 1] - first)
            _set_terms(blocks, boxes, root, centers, every_center, centers.shape[0], scratch)
            _narrow(
                boxes,
                boxes.first_group + first,
                n_groups,
                every_center,
                centers.shape[0],
                0,
                scratch,
            )
            for row in range(n_groups):
                _assign_group(blocks, boxes, first + row, row, centers, part, state, scratch)


@inline
def _assign_group(
    blocks: Blocks,
    boxes: Boxes,
    group: int,
    row: int,
    centers: Floats,
    part: int,
    state: State,
    scratch: Scratch,
) -> None:
    """Label one group, whose possible centres are in `scratch.lists[row]`."""
    first, n_slots = group * GROUP, np.int64(scratch.lengths[row])
    if n_slots == 1 and bits(load(state.owners, first) == scratch.lists[row, 0]) == -1:
        return
    n_blocks = min(GROUP, blocks.used.shape[0] - first)
    _set_terms(blocks, boxes, group, centers, row, n_slots, scratch)
    leaders = _narrow(boxes, first, n_blocks, row, n_slots, WIDTH, scratch)
    single = bits(load(scratch.lengths, WIDTH) == 1)
    pending = ~(single & bits(leaders == load(state.owners, first))) & first_lanes(n_blocks)
    # Blocks are visited too irregularly for the processor to guess what to fetch.
    ahead = pending
    for _ in range(_LOOKAHEAD):
        ahead = _fetch_next(blocks, first, ahead, state, scratch)
    while pending:
        ahead = _fetch_next(blocks, first, ahead, state, scratch)
        index = first_lane(pending)
        pending &= pending - 1
        block, slots = first + index, WIDTH + index
        if single >> index & 1:
            state.owners[block] = owner = scratch.lists[row, scratch.lists[slots, 0]]
            labels = as_lanes(owner, np.uint16)
        else:
            state.owners[block] = MIXED
            labels = _label_block(blocks, boxes, group, block, centers, row, slots, scratch)
        moved = ~bits(labels == load(state.labels, block)) & blocks.used[block]
        if moved:
            if state.sums.shape[0]:
                store(scratch.chosen, 0, labels)
                _move(blocks, block, moved, part, state, scratch)
            store(state.labels, block, labels)


@inline
def _fetch_next(blocks: Blocks, first: int, ahead: int, state: State, scratch: Scratch) -> int:
    """Prefetch the first of the blocks in the mask `ahead`, and give the others."""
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
def _set_terms(
    blocks: Blocks,
    boxes: Boxes,
    anchor: int,
    centers: Floats,
    row: int,
    n_slots: int,
    scratch: Scratch,
) -> None:
    n_features = len(scratch.features)
    for slot in range(n_slots):
        center, norm = np.uint32(scratch.lists[row, slot]), 0.0
        for feature in range(n_features):
            origin = boxes.anchors[anchor, feature] - blocks.offset[feature]
            gap = centers[center, feature] - origin * scratch.scales[feature]
            scratch.terms[slot, feature] = -2 * gap
            norm += gap * gap
        scratch.terms[slot, n_features] = norm


@inline
def _narrow(
    boxes: Boxes,
    first: int,
    n_boxes: int,
    source: int,
    n_slots: int,
    first_row: int,
    scratch: Scratch,
) -> Lanes:
    """List for each box the slots that beat its middle's best at some corner (Kanungo, 2002).

    The slots are places in `scratch.lists[source]`. This gives the best centre at each middle.
    """
    n_features = len(scratch.features)
    if n_features > _MOST_BOXED_FEATURES and n_slots > 1:
        for row in range(first_row, first_row + n_boxes):
            scratch.lengths[row] = n_slots
            for slot in range(n_slots):
                scratch.lists[row, slot] = slot
        return as_lanes(0, np.int32)
    terms = scratch.terms
    best, leader = as_lanes(np.inf, np.float32), as_lanes(0, np.int32)
    for slot in range(n_slots):
        scores = as_lanes(terms[slot, n_features], np.float32)
        for feature in range(n_features):
            scores = multiply_add(
                load(boxes.middles, (feature, first)), terms[slot, feature], scores
            )
        store(scratch.scores, slot, scores)
        leader = where(scores < best, scratch.lists[source, slot], leader)
        best = minimum(scores, best)

    wanted = first_lanes(n_boxes)
    for slot in range(n_slots):
        led = bits(leader == scratch.lists[source, slot]) & wanted
        if led:
            for feature in range(n_features):
                others = load(scratch.leaders, feature)
                store(scratch.leaders, feature, where(led, terms[slot, feature], others))

    error = 8 * (n_features + 8) * _ROUNDOFF
    reach = as_lanes(0, np.float32)
    for feature in range(n_features):
        far = absolute(load(boxes.middles, (feature, first))) + load(boxes.halves, (feature, first))
        far += absolute(load(scratch.leaders, feature))
        reach = multiply_add(far, far, reach)
    limit = best + multiply_add(reach, error, _UNDERFLOW)

    store(scratch.lengths, first_row, 0)
    for slot in range(n_slots):
        gain = limit + terms[slot, n_features] * error
        for feature in range(n_features):
            slope = absolute(load(scratch.leaders, feature) - terms[slot, feature])
            gain = multiply_add(slope, load(boxes.halves, (feature, first)), gain)
        # Asked this way round, an overflow to NaN keeps the slot.
        kept = ~bits(load(scratch.scores, slot) > gain) & wanted
        while kept:
            row = np.uint64(first_row + first_lane(kept))
            scratch.lists[row, np.uint32(scratch.lengths[row])] = slot
            scratch.lengths[row] += 1
            kept &= kept - 1
    return leader


@inline
def _label_block(
    blocks: Blocks,
    boxes: Boxes,
    group: int,
    block: int,
    centers: Floats,
    row: int,
    slots: int,
    scratch: Scratch,
) -> Lanes:
    """The nearest centre of each sample, among the slots in `scratch.lists[slots]`."""
    n_features, n_slots = len(scratch.features), np.int64(scratch.lengths[slots])
    norms = _set_points(blocks, boxes, group, block, scratch)
    best = second = as_lanes(np.inf, np.float32)
    winners = as_lanes(0, np.int32)
    for index in range(n_slots):
        slot = np.uint32(scratch.lists[slots, index])
        if n_features <= _FEW_FEATURES:
            scores = as_lanes(scratch.terms[slot, n_features], np.float32)
            for feature in range(n_features):
                scores = multiply_add(
                    load(scratch.points, feature), scratch.terms[slot, feature], scores
                )
            store(scratch.scores, index, scores)
        else:
            if index % 4 == 0:
                _score_four(blocks, block, slots, index, scratch)
            scores = load(scratch.scores, index)
        winners = where(scores < best, scratch.lists[row, slot], winners)
        second = minimum(maximum(scores, best), second)
        best = minimum(scores, best)

    # A score is off by under (features + 6) roundoffs of |x|² + 2|c|², and |c|² ≤ 4|x|² + 2 score.
    error = 2 * (n_features + 6) * _ROUNDOFF
    limits = best + multiply_add(multiply_add(norms, 2.5, best), 4 * error, _UNDERFLOW)
    labels = as_lanes(winners, np.uint16)
    unsure = ~bits(second > limits) & blocks.used[block]
    if unsure:
        store(scratch.chosen, 0, labels)
        store(scratch.points, 0, limits)
        _settle(blocks, block, unsure, centers, row, slots, scratch)
        labels = load(scratch.chosen, 0)
    return labels


@inline
def _score_four(blocks: Blocks, block: int, slots: int, index: int, scratch: Scratch) -> None:
    """Score the slots from `index` on. Long rows leave the cache, so four share each load."""
    terms, n_features, last = scratch.terms, len(scratch.features), scratch.lengths[slots] - 1
    a, b = (
        np.uint32(scratch.lists[slots, index]),
        np.uint32(scratch.lists[slots, min(index + 1, last)]),
    )
    c, d = (
        np.uint32(scratch.lists[slots, min(index + 2, last)]),
        np.uint32(scratch.lists[slots, min(index + 3, last)]),
    )
    for_a, for_b = (
        as_lanes(terms[a, n_features], np.float32),
        as_lanes(terms[b, n_features], np.float32),
    )
    for_c, for_d = (
        as_lanes(terms[c, n_features], np.float32),
        as_lanes(terms[d, n_features], np.float32),
    )
    line = 64 // blocks.values.itemsize
    for feature in range(n_features):
        points = load(scratch.points, feature)
        for_a = multiply_add(points, terms[a, feature], for_a)
        for_b = multiply_add(points, terms[b, feature], for_b)
        for_c = multiply_add(points, terms[c, feature], for_c)
        for_d = multiply_add(points, terms[d, feature], for_d)
        # The arithmetic hides the wait for the next block.
        prefetch(blocks.values, (block + 1, feature, index // 2 * line % WIDTH))
        prefetch(blocks.values, (block + 1, feature, (index // 2 + 1) * line % WIDTH))
    store(scratch.scores, index, for_a)
    store(scratch.scores, index + 1, for_b)
    store(scratch.scores, index + 2, for_c)
    store(scratch.scores, index + 3, for_d)


@inline
def _set_points(blocks: Blocks, boxes: Boxes, group: int, block: int, scratch: Scratch) -> Lanes:
    """Put the block's features, from the group's anchor, in scratch. Give their squared norms."""
    n_channels = len(scratch.channels)
    norms = as_lanes(0, np.float32)
    for feature in range(n_channels):
        gaps = as_real(load(blocks.values, (block, feature))) - boxes.anchors[group, feature]
        points = as_lanes(gaps * scratch.scales[feature], np.float32)
        store(scratch.points, feature, points)
        norms = multiply_add(points, points, norms)
    for axis in range(len(scratch.features) - n_channels):
        feature = n_channels + axis
        gaps = as_real(step_lanes(blocks.steps, block, axis)) + (
            blocks.corners[block, axis] - boxes.anchors[group, feature]
        )
        points = gaps * scratch.scales[feature]
        store(scratch.points, feature, points)
        norms = multiply_add(points, points, norms)
    return norms


@inline
def _settle(
    blocks: Blocks, block: int, unsure: int, centers: Floats, row: int, slots: int, scratch: Scratch
) -> None:
    """Decide the `unsure` lanes in float64. Lists keep the centres' order, so ties go to the first."""
    while unsure:
        lane, shortest = first_lane(unsure), np.inf
        for index in range(scratch.lengths[slots]):
            if scratch.scores[index, lane] > scratch.points[0, lane]:
                continue
            center, distance = scratch.lists[row, scratch.lists[slots, index]], 0.0
            for feature in range(centers.shape[1]):
                raw = raw_value(blocks, block, feature, lane) - blocks.offset[feature]
                gap = raw / blocks.divisor[feature] - centers[center, feature]
                distance += gap * gap
            if distance < shortest:
                shortest, scratch.chosen[lane] = distance, center
        unsure &= unsure - 1


@inline
def _move(
    blocks: Blocks, block: int, moved: int, part: int, state: State, scratch: Scratch
) -> None:
    """Move the `moved` lanes from the sums of their old clusters to those in `scratch.chosen`."""
    sums, labels, n_features = state.sums, scratch.chosen, len(scratch.features)
    while moved:
        lane = first_lane(moved)
        old, new = state.labels[block, lane], labels[lane]
        alike = moved & bits(load(state.labels, block) == old) & bits(load(labels, 0) == new)
        magnitude = 0.0
        if count_lanes(alike) >= _BULK_MOVE:
            weights = where(alike, weight_lanes(blocks, block), 0)
            weight = total(weights)
            for feature in range(n_features):
                amount = total(raw_lanes(blocks, block, feature) * weights)
                sums[part, old, feature] -= amount
                sums[part, new, feature] += amount
                magnitude += abs(amount)
            moved ^= alike
        else:
            weight = blocks.weights[block, lane] if blocks.weights.shape[0] else 1.0
            for feature in range(n_features):
                amount = raw_value(blocks, block, feature, lane) * weight
                sums[part, old, feature] -= amount
                sums[part, new, feature] += amount
                magnitude += abs(amount)
            moved &= moved - 1
        sums[part, old, n_features] -= weight
        sums[part, new, n_features] += weight
        sums[part, old, n_features + 1] += magnitude
