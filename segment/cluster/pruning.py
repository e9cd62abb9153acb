"""Ruling out the centres that cannot win anywhere in a box."""

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.samples import Boxes
from segment.cluster.scoring import (
    HEADROOM,
    MANY_FEATURES,
    ROUNDOFF,
    UNDERFLOW,
    Scratch,
    Shortlists,
    score_error,
)
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    Lanes,
    absolute,
    as_lanes,
    bits,
    first_lane,
    first_lanes,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    square_root,
    store,
    where,
)


def new_margins(n_blocks: int, n_centers: int, n_features: int) -> Floats:
    """(blocks, centres), or no blocks if they would not pay or would outgrow the samples."""
    is_useful = n_features >= MANY_FEATURES and n_centers <= 8 * n_features
    return np.zeros((n_blocks if is_useful else 0, n_centers))


def shrink_margins(margins: Floats, before: Floats, after: Floats) -> None:
    _shrink(margins, np.linalg.norm(after - before, axis=1) * (1 + ROUNDOFF))


@kernel
def _shrink(margins: Floats, moves: Floats) -> None:
    for block in range(len(margins)):
        longest = 0.0
        for center in range(len(moves)):
            longest = max(longest, 0.0 if margins[block, center] > 0 else moves[center])
        for center in range(len(moves)):
            margins[block, center] -= moves[center] + longest


@inline
def drop_trailing(margins: Floats, block: int, candidates: Array, slots: Array) -> int:
    """Move the slots that may win to the front, and give their number."""
    count = 0
    for index in range(len(slots)):
        slots[count] = slot = slots[index]
        count += not margins[block, candidates[slot]] > 0
    return count


@inline
def renew_margins(
    margins: Floats, block: int, candidates: Array, slots: Array, scratch: Scratch
) -> None:
    """From the scores that have just been ranked, less their error."""
    error, norms = score_error(scratch), load(scratch.norms, 0)
    for index in range(len(slots)):
        scores, margin = load(scratch.scores, index), 0.0
        if bits(scores > load(scratch.limits, 0)) == -1:
            least = scores + norms - (absolute(scores) + norms * 2.5) * error - UNDERFLOW
            gaps = square_root(least) - square_root(maximum(load(scratch.limits, 0) + norms, 0))
            margin = smallest(where(gaps > 0, gaps, 0))  # So NaN is 0.
        margins[block, candidates[slots[index]]] = margin


_MOST_BOXED_FEATURES = 64  # With more, boxes are too roomy to rule anything out.


@inline
def prune(
    boxes: Boxes, first: int, n_boxes: int, candidates: Array, lists: Shortlists, scratch: Scratch
) -> Lanes:
    """List for each box the slots that beat its middle's best at some corner (Kanungo, 2002).

    The `candidates` have their terms set. This gives the best centre at each middle.
    """
    n_features, n_slots = len(scratch.features), len(candidates)
    if n_features > _MOST_BOXED_FEATURES and n_slots > 1:
        for box in range(n_boxes):
            lists.lengths[box] = n_slots
            for slot in range(n_slots):
                lists.slots[box, slot] = slot
        return as_lanes(0, np.int32)
    terms = scratch.terms
    best, leader = as_lanes(np.inf, np.float32), as_lanes(candidates[0], np.int32)
    for slot in range(n_slots):
        scores = as_lanes(terms[slot, n_features], np.float32)
        for feature in range(n_features):
            scores = multiply_add(
                load(boxes.middles, (feature, first)), terms[slot, feature], scores
            )
        store(scratch.scores, slot, scores)
        leader = where(scores < best, candidates[slot], leader)
        best = minimum(scores, best)

    wanted = first_lanes(n_boxes)
    for feature in range(n_features):
        store(scratch.leaders, feature, 0)
    for slot in range(n_slots):
        if bits(leader == candidates[slot]) & wanted:
            # A choice would become a masked store, which some processors do very slowly.
            is_led = where(leader == candidates[slot], as_lanes(1, np.float32), 0)
            for feature in range(n_features):
                others = load(scratch.leaders, feature)
                store(scratch.leaders, feature, multiply_add(is_led, terms[slot, feature], others))

    error = 8 * (n_features + 8) * ROUNDOFF
    reach = as_lanes(0, np.float32)
    for feature in range(n_features):
        far = absolute(load(boxes.middles, (feature, first))) + load(boxes.halves, (feature, first))
        far += absolute(load(scratch.leaders, feature))
        reach = multiply_add(far, far, reach)
    limit = best + multiply_add(reach * HEADROOM, error / HEADROOM, UNDERFLOW)

    store(lists.lengths, 0, 0)
    for slot in range(n_slots):
        gain = limit + terms[slot, n_features] * error
        for feature in range(n_features):
            slope = absolute(load(scratch.leaders, feature) - terms[slot, feature])
            gain = multiply_add(slope, load(boxes.halves, (feature, first)), gain)
        # Asked this way round, an overflow to NaN keeps the slot.
        kept = ~bits(load(scratch.scores, slot) > gain) & wanted
        while kept:
            lane = np.uint64(first_lane(kept))
            lists.slots[lane, np.uint32(lists.lengths[lane])] = slot
            lists.lengths[lane] += 1
            kept &= kept - 1
    return leader
