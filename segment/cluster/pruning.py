"""Ruling out the centres that cannot win anywhere in a box."""

import numpy as np

from segment.cluster.boxes import Boxes
from segment.cluster.scratch import ROUNDOFF, UNDERFLOW, Scratch
from segment.jit.compiler import inline
from segment.jit.lanes import (
    Lanes,
    absolute,
    as_lanes,
    bits,
    first_lane,
    first_lanes,
    load,
    minimum,
    multiply_add,
    store,
    where,
)

_MOST_BOXED_FEATURES = 64  # With more, boxes are too roomy to rule anything out.


@inline
def narrow(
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
    best, leader = as_lanes(np.inf, np.float32), as_lanes(scratch.lists[source, 0], np.int32)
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

    error = 8 * (n_features + 8) * ROUNDOFF
    reach = as_lanes(0, np.float32)
    for feature in range(n_features):
        far = absolute(load(boxes.middles, (feature, first))) + load(boxes.halves, (feature, first))
        far += absolute(load(scratch.leaders, feature))
        reach = multiply_add(far, far, reach)
    limit = best + multiply_add(reach, error, UNDERFLOW)

    store(scratch.lengths, first_row, 0)
    for slot in range(n_slots):
        gain = limit + terms[slot, n_features] * error
        for feature in range(n_features):
            slope = absolute(load(scratch.leaders, feature) - terms[slot, feature])
            gain = multiply_add(slope, load(boxes.halves, (feature, first)), gain)
        # Asked this way round, an overflow to NaN keeps the slot.
        kept = ~bits(load(scratch.scores, slot) > gain) & wanted
        while kept:
            box = np.uint64(first_row + first_lane(kept))
            scratch.lists[box, np.uint32(scratch.lengths[box])] = slot
            scratch.lengths[box] += 1
            kept &= kept - 1
    return leader
