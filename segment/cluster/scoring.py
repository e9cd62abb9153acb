"""Finding the nearest centre of each sample in a block, in float32 with a float64 fallback.

The score of a centre c for a sample x is |c|² − 2c·x. That is the squared distance less |x|², so it
ranks centres in the same order, and a block's scores are one small matrix product. Where two scores
differ by less than their rounding error, the distances are computed again in float64.
docs/design.md derives the error bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.blocks import Blocks, raw_value, step_lanes
from segment.jit.compiler import inline, unrolled
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    absolute,
    as_lanes,
    as_real,
    bits,
    first_lane,
    has_many_registers,
    load,
    minimum,
    multiply_add,
    prefetch,
    store,
    total,
    where,
)

# docs/design.md derives the error bounds that these three go into.
ROUNDOFF = 2.0**-24
UNDERFLOW = 1e-30
HEADROOM = 2.0**10  # Scales a bound while it is computed, so it overflows before a score does.

MANY_FEATURES = 32  # From here on boxes rule out little, so Elkan bounds are kept as well.
STRIP = 48  # The features scored in one pass: as many as stay in the L1 cache
_MANY_BLOCKS = 4096  # Below this, float samples do not repay a kernel with unrolled loops.

_FEW_FEATURES = 5

_TALLY = 1 << 16


class Shortlists(NamedTuple):
    """For each of 64 boxes, the slots of the centres that may be nearest to some point in it.

    Each list is in ascending order.
    """

    slots: Array  # (64, k + 1) int32
    lengths: Array  # (64,) int32


class Scratch(NamedTuple):
    """One thread's working memory.

    The candidates are the centres that have not been ruled out. A slot is an index into them.
    """

    every_center: Array  # (k,) int32: the candidates for groups, so there a slot is a centre
    of_groups: Shortlists  # One of these lists is the candidates for that group's blocks.
    of_blocks: Shortlists
    # A slot's score for x is terms · (x, 1) = |x − centre|² − |x|².
    terms: Array  # (k + 1, features + 1) float32
    scores: Array  # (k + 3, 64) float32
    limits: Array  # (64,) float32: a sample's nearest centre scores no more than this
    norms: Array  # (64,) float32: the samples' squared distances from their anchor
    points: Array  # (features, 64) float32: a strip of a block's samples, from its anchor
    closest: Array  # (features, 64) float32: the terms of the centre closest to each box
    scales: Array  # (features,) float64: 1 / divisor
    chosen: Array  # (64,) uint16
    row: Floats  # (features,): one sample
    channels: Sequence[int]  # Only the lengths of these two are used.
    features: Sequence[int]


def new_scratch(blocks: Blocks, n_centers: int) -> Scratch:
    """Return working memory for one thread to assign these blocks to `n_centers` centres."""
    n_features, n_channels = len(blocks.divisor), blocks.values.shape[1]
    slots = np.empty((2, WIDTH, n_centers + 1), np.int32)
    lengths = np.empty((2, WIDTH), np.int32)
    vectors = aligned((2 * n_features + n_centers + 5, WIDTH), np.float32)
    is_large = blocks.values.dtype == np.float32 and len(blocks.values) >= _MANY_BLOCKS
    is_color = n_channels == 3 and n_features in (3, 5)
    is_volume = (n_channels, n_features) == (1, 4)
    is_common = (is_color or is_volume) and (blocks.values.dtype.kind != "f" or is_large)
    return Scratch(
        every_center=np.arange(n_centers, dtype=np.int32),
        of_groups=Shortlists(slots[0], lengths[0]),
        of_blocks=Shortlists(slots[1], lengths[1]),
        terms=np.empty((n_centers + 1, n_features + 1), np.float32),
        scores=vectors[2 * n_features : -2],
        norms=vectors[-2],
        limits=vectors[-1],
        points=vectors[:n_features],
        closest=vectors[n_features : 2 * n_features],
        scales=1 / blocks.divisor,
        chosen=np.empty(WIDTH, np.uint16),
        row=aligned((n_features,), np.float64),
        channels=unrolled(range(n_channels), is_common),
        features=unrolled(range(n_features), is_common),
    )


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
    """Return the index of each sample's nearest centre, among these `slots` of the `candidates`."""
    n_features = len(scratch.features)
    norms = score_block(blocks, block, anchor, slots, scratch)
    best = as_lanes(np.inf, np.float32)
    for index in range(len(slots)):
        best = minimum(load(scratch.scores, index), best)

    # A score is off by some roundoffs of |x|² + 2|c|², and |c|² ≤ 4|x|² + 2 score.
    error = score_error(scratch)
    magnitudes = multiply_add(norms, 2.5, best) * HEADROOM
    limits = best + multiply_add(absolute(magnitudes), error / HEADROOM, UNDERFLOW)
    if n_features >= MANY_FEATURES:  # For the Elkan bounds
        store(scratch.limits, 0, limits)
        store(scratch.norms, 0, norms)
    # Each centre within the limit adds _TALLY plus its index. If only one does, the result is
    # its index; if several do, the result is at least _TALLY.
    tallies = as_lanes(-_TALLY, np.float32)
    for index in range(len(slots)):
        tally = as_lanes(_TALLY + candidates[np.uint32(slots[index])], np.float32)
        tallies += where(load(scratch.scores, index) > limits, 0, tally)
    unsure = bits(tallies > _TALLY - 1)
    if not unsure:
        return as_lanes(as_lanes(tallies, np.int32), np.uint16)
    store(scratch.chosen, 0, as_lanes(where(unsure, candidates[slots[0]], tallies), np.int32))
    store(scratch.limits, 0, limits)
    _decide_in_float64(
        blocks, block, unsure & blocks.used[block], centers, candidates, slots, scratch
    )
    return load(scratch.chosen, 0)


@inline
def score_error(scratch: Scratch) -> float:
    """Return the factor that, times 2.5|x|² + score, is twice a score's greatest rounding error."""
    n_features = len(scratch.features)
    # Scores are summed over one strip of features at a time, and then over the strips.
    n_additions = min(n_features, STRIP) + (n_features - 1) // STRIP
    return 8 * (n_additions + 6) * ROUNDOFF


@inline
def read_row(blocks: Blocks, block: int, lane: int, scratch: Scratch) -> None:
    """Copy one sample's raw features into `scratch.row`."""
    for channel in range(len(scratch.channels)):
        scratch.row[channel] = blocks.values[np.uint64(block), channel, np.uint64(lane)]
    for feature in range(len(scratch.channels), len(scratch.features)):
        scratch.row[feature] = raw_value(blocks, block, feature, lane)


@inline
def set_terms(
    blocks: Blocks, anchor: Floats, centers: Floats, candidates: Array, scratch: Scratch
) -> None:
    """Fill a row of `scratch.terms` with (−2c, |c|²) for each candidate c, less the `anchor`."""
    n_features = len(scratch.features)
    for slot in range(len(candidates)):
        center, norm = np.uint32(candidates[slot]), 0.0
        for feature in range(n_features):
            origin = anchor[feature] - blocks.offset[feature]
            gap = centers[center, feature] - origin * scratch.scales[feature]
            scratch.terms[slot, feature] = -2 * gap
            norm += gap * gap
        scratch.terms[slot, n_features] = norm


@inline
def score_block(
    blocks: Blocks, block: int, anchor: Floats, slots: Array, scratch: Scratch
) -> Lanes:
    """Fill a row of `scratch.scores` for each slot, and return the samples' squared norms."""
    n_features = len(scratch.features)
    # Scoring four centres at once shares each load, if their scores fit in registers.
    per_pass = 4 if has_many_registers() and n_features > _FEW_FEATURES else 1
    norms = as_lanes(0, np.float32)
    for first in range(0, n_features, STRIP):
        stop = min(first + STRIP, n_features)
        squares = _set_points(blocks, block, anchor, first, stop, scratch)
        norms = norms + squares if first else squares
        n_lines = min(STRIP, n_features) * blocks.values.itemsize  # Cache lines of the next strip
        per_slot = n_lines // len(slots) + 1
        for index in range(0, len(slots), per_pass):
            if n_features > _FEW_FEATURES:  # Spread the prefetches, so that arithmetic hides them.
                for line in range(index * per_slot, min((index + per_pass) * per_slot, n_lines)):
                    prefetch(blocks.values, (block, stop, line * (64 // blocks.values.itemsize)))
            _add_products(slots, index, per_pass, first, stop, scratch)
    return norms


@inline
def _set_points(
    blocks: Blocks, block: int, anchor: Floats, first: int, stop: int, scratch: Scratch
) -> Lanes:
    """Load features `first` to `stop`, less the `anchor`, into `scratch.points`.

    Return each sample's sum of squares over those features.
    """
    n_channels, norms = len(scratch.channels), as_lanes(0, np.float32)
    for feature in range(first, min(stop, n_channels)):
        gaps = as_real(load(blocks.values, (block, feature))) - anchor[feature]
        points = as_lanes(gaps * scratch.scales[feature], np.float32)
        store(scratch.points, feature - first, points)
        norms = multiply_add(points, points, norms)
    for feature in range(max(first, n_channels), stop):
        axis = feature - n_channels
        corner = blocks.corners[block, axis] - anchor[feature]
        points = (as_real(step_lanes(blocks.steps, block, axis)) + corner) * scratch.scales[feature]
        store(scratch.points, feature - first, points)
        norms = multiply_add(points, points, norms)
    return norms


@inline
def _add_products(
    slots: Array, index: int, count: int, first: int, stop: int, scratch: Scratch
) -> None:
    """Add one strip of features to the scores of `count` slots from `index` on.

    `count` is 1 or 4. If it is 1, the compiler removes the work on the other three.
    """
    terms, last = scratch.terms, len(slots) - 1
    a = np.uint32(slots[index])
    b = np.uint32(slots[min(index + 1, last)])
    c = np.uint32(slots[min(index + 2, last)])
    d = np.uint32(slots[min(index + 3, last)])
    for_a, for_b = _constant(a, first, scratch), _constant(b, first, scratch)
    for_c, for_d = _constant(c, first, scratch), _constant(d, first, scratch)
    for offset in range(stop - first):
        points, feature = load(scratch.points, offset), np.uint64(first + offset)
        for_a = multiply_add(points, terms[a, feature], for_a)
        for_b = multiply_add(points, terms[b, feature], for_b)
        for_c = multiply_add(points, terms[c, feature], for_c)
        for_d = multiply_add(points, terms[d, feature], for_d)
    _add_strip(for_a, index, first, scratch)
    if count > 1:
        _add_strip(for_b, index + 1, first, scratch)
        _add_strip(for_c, index + 2, first, scratch)
        _add_strip(for_d, index + 3, first, scratch)


@inline
def _constant(slot: np.uint32, first: int, scratch: Scratch) -> Lanes:
    """Return a score's initial value: |c|² for the first strip of features, and otherwise 0."""
    if first:
        return as_lanes(0, np.float32)
    return as_lanes(scratch.terms[slot, len(scratch.features)], np.float32)


@inline
def _add_strip(summed: Lanes, index: int, first: int, scratch: Scratch) -> None:
    store(scratch.scores, index, summed + load(scratch.scores, index) if first else summed)


@inline
def _decide_in_float64(
    blocks: Blocks,
    block: int,
    unsure: int,
    centers: Floats,
    candidates: Array,
    slots: Array,
    scratch: Scratch,
) -> None:
    """Set `scratch.chosen` by float64 distances, for the lanes in the bit mask `unsure`.

    Slots are in ascending order, so a tie goes to the centre of lowest index.
    """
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
    """Return the squared distance from `scratch.row` to one centre."""
    n_features, distance = len(scratch.features), 0.0
    for first in range(0, n_features - WIDTH + 1, WIDTH):
        gaps = load(scratch.row, first) - load(centers, (center, first))
        distance += total(gaps * gaps)
    for feature in range(n_features - n_features % WIDTH, n_features):
        gap = scratch.row[np.uint64(feature)] - centers[center, np.uint64(feature)]
        distance += gap * gap
    return distance
