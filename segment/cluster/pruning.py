"""Two ways to rule out centres that cannot be the nearest to any sample of a block.

- Bounding boxes, as in the filtering algorithm (Kanungo and others, 2002): a centre is dropped if
  another one is nearer at every corner of the box.
- Elkan bounds (after Elkan, 2003), for many features: for each block and centre, a lower bound on
  how much farther that centre is from any sample than the sample's nearest. By the triangle
  inequality, the centre can be skipped until the centres have moved that far.

Both allow for float32's rounding, by the error bounds in docs/design.md.
"""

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

_MOST_BOXED_FEATURES = 64  # With more, boxes are too loose to rule anything out.


@inline
def prune_by_boxes(
    boxes: Boxes, first: int, n_boxes: int, candidates: Array, lists: Shortlists, scratch: Scratch
) -> Lanes:
    """Fill `lists` with the candidates that may be nearest to some point of each box.

    The boxes are the `n_boxes` (at most 64) from `first` on, and `set_terms` must have been called
    for the `candidates`. Return the centre that is closest to the middle of each box.
    """
    n_features, n_slots = len(scratch.features), len(candidates)
    if n_features > _MOST_BOXED_FEATURES and n_slots > 1:
        for box in range(n_boxes):
            lists.lengths[box] = n_slots
            for slot in range(n_slots):
                lists.slots[box, slot] = slot
        return as_lanes(0, np.int32)
    terms = scratch.terms
    best, closest = as_lanes(np.inf, np.float32), as_lanes(candidates[0], np.int32)
    for slot in range(n_slots):
        scores = as_lanes(terms[slot, n_features], np.float32)
        for feature in range(n_features):
            scores = multiply_add(
                load(boxes.middles, (feature, first)), terms[slot, feature], scores
            )
        store(scratch.scores, slot, scores)
        closest = where(scores < best, candidates[slot], closest)
        best = minimum(scores, best)

    wanted = first_lanes(n_boxes)
    for feature in range(n_features):
        store(scratch.closest, feature, 0)
    for slot in range(n_slots):
        if bits(closest == candidates[slot]) & wanted:
            # Multiply by 0 or 1: a select compiles to a masked store, which is slow on some CPUs.
            is_closest = where(closest == candidates[slot], as_lanes(1, np.float32), 0)
            for feature in range(n_features):
                others = load(scratch.closest, feature)
                store(
                    scratch.closest, feature, multiply_add(is_closest, terms[slot, feature], others)
                )

    error = 8 * (n_features + 8) * ROUNDOFF
    magnitude = as_lanes(0, np.float32)
    for feature in range(n_features):
        far = absolute(load(boxes.middles, (feature, first))) + load(boxes.halves, (feature, first))
        far += absolute(load(scratch.closest, feature))
        magnitude = multiply_add(far, far, magnitude)
    limit = best + multiply_add(magnitude * HEADROOM, error / HEADROOM, UNDERFLOW)

    store(lists.lengths, 0, 0)
    for slot in range(n_slots):
        gain = limit + terms[slot, n_features] * error
        for feature in range(n_features):
            slope = absolute(load(scratch.closest, feature) - terms[slot, feature])
            gain = multiply_add(slope, load(boxes.halves, (feature, first)), gain)
        # The negated comparison keeps the slot if an overflow has given NaN.
        kept = ~bits(load(scratch.scores, slot) > gain) & wanted
        while kept:
            lane = np.uint64(first_lane(kept))
            lists.slots[lane, np.uint32(lists.lengths[lane])] = slot
            lists.lengths[lane] += 1
            kept &= kept - 1
    return closest


def new_elkan_bounds(n_blocks: int, n_centers: int, n_features: int) -> Floats:
    """Return (blocks, centres) zeros, with no rows if the bounds would cost more than they save."""
    is_useful = n_features >= MANY_FEATURES and n_centers <= 8 * n_features
    return np.zeros((n_blocks if is_useful else 0, n_centers))


def loosen_elkan_bounds(bounds: Floats, before: Floats, after: Floats) -> None:
    """Lower the bounds in place, for centres that moved from `before` to `after`, both (k, d)."""
    _loosen(bounds, np.linalg.norm(after - before, axis=1) * (1 + ROUNDOFF))


@kernel
def _loosen(bounds: Floats, moves: Floats) -> None:
    """Subtract each centre's move, and the longest move of any that may be a block's nearest."""
    for block in range(len(bounds)):
        longest = 0.0
        for center in range(len(moves)):
            longest = max(longest, 0.0 if bounds[block, center] > 0 else moves[center])
        for center in range(len(moves)):
            bounds[block, center] -= moves[center] + longest


@inline
def prune_by_elkan_bounds(bounds: Floats, block: int, candidates: Array, slots: Array) -> int:
    """Move the slots that no bound rules out to the front of `slots`, and return their number."""
    count = 0
    for index in range(len(slots)):
        slots[count] = slot = slots[index]
        count += not bounds[block, candidates[slot]] > 0
    return count


@inline
def renew_elkan_bounds(
    bounds: Floats, block: int, candidates: Array, slots: Array, scratch: Scratch
) -> None:
    """Set a block's bounds from the scores that `label_block` has just left in `scratch`."""
    error, norms = score_error(scratch), load(scratch.norms, 0)
    for index in range(len(slots)):
        scores, bound = load(scratch.scores, index), 0.0
        if bits(scores > load(scratch.limits, 0)) == -1:
            least = scores + norms - (absolute(scores) + norms * 2.5) * error - UNDERFLOW
            gaps = square_root(least) - square_root(maximum(load(scratch.limits, 0) + norms, 0))
            bound = smallest(where(gaps > 0, gaps, 0))  # This also turns NaN into 0.
        bounds[block, candidates[slots[index]]] = bound
