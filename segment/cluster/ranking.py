"""Finding the nearest centre of each sample of a block: in float32, and close calls in float64."""

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.blocks import Blocks
from segment.cluster.pruning import MANY_FEATURES
from segment.cluster.scoring import HEADROOM, UNDERFLOW, Scratch, read_row, score_block, score_error
from segment.jit.compiler import inline
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    absolute,
    as_lanes,
    bits,
    first_lane,
    load,
    minimum,
    multiply_add,
    store,
    total,
    where,
)

_TALLY = 1 << 16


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
    norms = score_block(blocks, block, anchor, slots, scratch)
    best = as_lanes(np.inf, np.float32)
    for index in range(len(slots)):
        best = minimum(load(scratch.scores, index), best)

    # A score is off by some roundoffs of |x|² + 2|c|², and |c|² ≤ 4|x|² + 2 score.
    error = score_error(scratch)
    magnitudes = multiply_add(norms, 2.5, best) * HEADROOM
    limits = best + multiply_add(absolute(magnitudes), error / HEADROOM, UNDERFLOW)
    if n_features >= MANY_FEATURES:  # For the margins
        store(scratch.limits, 0, limits)
        store(scratch.norms, 0, norms)
    # Each centre within the limit adds a tally and its number, so a lone one can be read off.
    tallies = as_lanes(-_TALLY, np.float32)
    for index in range(len(slots)):
        tally = as_lanes(_TALLY + candidates[np.uint32(slots[index])], np.float32)
        tallies += where(load(scratch.scores, index) > limits, 0, tally)
    unsure = bits(tallies > _TALLY - 1)
    if not unsure:
        return as_lanes(as_lanes(tallies, np.int32), np.uint16)
    store(scratch.chosen, 0, as_lanes(where(unsure, candidates[slots[0]], tallies), np.int32))
    store(scratch.limits, 0, limits)
    _settle(blocks, block, unsure & blocks.used[block], centers, candidates, slots, scratch)
    return load(scratch.chosen, 0)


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
    row = scratch.row
    while unsure:
        lane, shortest = first_lane(unsure), np.inf
        read_row(blocks, block, lane, scratch)
        for feature in range(len(scratch.features)):
            row[feature] = (row[feature] - blocks.offset[feature]) / blocks.divisor[feature]
        for index in range(len(slots)):
            if scratch.scores[index, lane] > scratch.limits[lane]:
                continue
            center = candidates[slots[index]]
            distance = _row_distance(centers, center, scratch)
            if distance < shortest:
                shortest, scratch.chosen[lane] = distance, center
        unsure &= unsure - 1


@inline
def _row_distance(centers: Floats, center: int, scratch: Scratch) -> float:
    """The squared distance of `scratch.row`: whole vectors of features, and then the rest."""
    n_features, distance = len(scratch.features), 0.0
    for first in range(0, n_features - WIDTH + 1, WIDTH):
        gaps = load(scratch.row, first) - load(centers, (center, first))
        distance += total(gaps * gaps)
    for feature in range(n_features - n_features % WIDTH, n_features):
        gap = scratch.row[np.uint64(feature)] - centers[center, np.uint64(feature)]
        distance += gap * gap
    return distance
