"""Finding the nearest centre of each sample of a block: in float32, and close calls in float64."""

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assign.scratch import HEADROOM, ROUNDOFF, UNDERFLOW, Scratch
from segment.cluster.samples.blocks import Blocks, raw_value, step_lanes
from segment.jit.compiler import inline
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    absolute,
    as_lanes,
    as_real,
    bits,
    first_lane,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    store,
    where,
)

_FEW_FEATURES = 5


@inline
def label_block(
    blocks: Blocks,
    block: int,
    anchor: Floats,
    centers: Floats,
    candidates: Array,
    slots: Array,
    scratch: Scratch,
) -> Lanes:
    """The nearest centre of each sample, among these `slots` of the `candidates`."""
    n_features = len(scratch.features)
    norms = _set_points(blocks, block, anchor, scratch)
    best = second = as_lanes(np.inf, np.float32)
    winners = as_lanes(0, np.int32)
    for index in range(len(slots)):
        slot = np.uint32(slots[index])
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
        winners = where(scores < best, candidates[slot], winners)
        second = minimum(maximum(scores, best), second)
        best = minimum(scores, best)

    # A score is off by under (features + 6) roundoffs of |x|² + 2|c|², and |c|² ≤ 4|x|² + 2 score.
    error = 8 * (n_features + 6) * ROUNDOFF
    magnitudes = multiply_add(norms, 2.5, best) * HEADROOM
    limits = best + multiply_add(absolute(magnitudes), error / HEADROOM, UNDERFLOW)
    labels = as_lanes(winners, np.uint16)
    unsure = ~bits(second > limits) & blocks.used[block]
    if unsure:
        store(scratch.chosen, 0, labels)
        store(scratch.limits, 0, limits)
        _settle(blocks, block, unsure, centers, candidates, slots, scratch)
        labels = load(scratch.chosen, 0)
    return labels


@inline
def _score_four(blocks: Blocks, block: int, slots: Array, index: int, scratch: Scratch) -> None:
    """Score the slots from `index` on. Long rows leave the cache, so four share each load."""
    terms, n_features, last = scratch.terms, len(scratch.features), len(slots) - 1
    a = np.uint32(slots[index])
    b = np.uint32(slots[min(index + 1, last)])
    c = np.uint32(slots[min(index + 2, last)])
    d = np.uint32(slots[min(index + 3, last)])
    for_a = as_lanes(terms[a, n_features], np.float32)
    for_b = as_lanes(terms[b, n_features], np.float32)
    for_c = as_lanes(terms[c, n_features], np.float32)
    for_d = as_lanes(terms[d, n_features], np.float32)
    # The first passes fetch the next block, two cache lines a feature, behind their arithmetic.
    line = 64 // blocks.values.itemsize
    is_fetching, lane = index * line < 2 * WIDTH, index // 2 * line
    for feature in range(n_features):
        points = load(scratch.points, feature)
        for_a = multiply_add(points, terms[a, feature], for_a)
        for_b = multiply_add(points, terms[b, feature], for_b)
        for_c = multiply_add(points, terms[c, feature], for_c)
        for_d = multiply_add(points, terms[d, feature], for_d)
        if is_fetching:
            prefetch(blocks.values, (block + 1, feature, lane))
            prefetch(blocks.values, (block + 1, feature, lane + line))
    store(scratch.scores, index, for_a)
    store(scratch.scores, index + 1, for_b)
    store(scratch.scores, index + 2, for_c)
    store(scratch.scores, index + 3, for_d)


@inline
def _set_points(blocks: Blocks, block: int, anchor: Floats, scratch: Scratch) -> Lanes:
    """Put the block's features, measured from `anchor`, in scratch. Give their squared norms."""
    n_channels = len(scratch.channels)
    norms = as_lanes(0, np.float32)
    for feature in range(n_channels):
        gaps = as_real(load(blocks.values, (block, feature))) - anchor[feature]
        points = as_lanes(gaps * scratch.scales[feature], np.float32)
        store(scratch.points, feature, points)
        norms = multiply_add(points, points, norms)
    for axis in range(len(scratch.features) - n_channels):
        feature = n_channels + axis
        corner = blocks.corners[block, axis] - anchor[feature]
        points = (as_real(step_lanes(blocks.steps, block, axis)) + corner) * scratch.scales[feature]
        store(scratch.points, feature, points)
        norms = multiply_add(points, points, norms)
    return norms


@inline
def _settle(
    blocks: Blocks,
    block: int,
    unsure: int,
    centers: Floats,
    candidates: Array,
    slots: Array,
    scratch: Scratch,
) -> None:
    """Decide the `unsure` lanes in float64. Lists are in order, so a tie goes to the first."""
    while unsure:
        lane, shortest = first_lane(unsure), np.inf
        for index in range(len(slots)):
            if scratch.scores[index, lane] > scratch.limits[lane]:
                continue
            center, distance = candidates[slots[index]], 0.0
            for feature in range(centers.shape[1]):
                raw = raw_value(blocks, block, feature, lane) - blocks.offset[feature]
                gap = raw / blocks.divisor[feature] - centers[center, feature]
                distance += gap * gap
            if distance < shortest:
                shortest, scratch.chosen[lane] = distance, center
        unsure &= unsure - 1
