"""The float32 scores of a block's samples for some centres: a small matrix product."""

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assign.scratch import STRIP, Scratch
from segment.cluster.samples.blocks import Blocks, step_lanes
from segment.jit.compiler import inline
from segment.jit.lanes import (
    Lanes,
    as_lanes,
    as_real,
    has_many_registers,
    load,
    multiply_add,
    prefetch,
    store,
)

_FEW_FEATURES = 5


@inline
def score_block(
    blocks: Blocks, block: int, anchor: Floats, slots: Array, scratch: Scratch
) -> Lanes:
    """Fill a row of `scratch.scores` for each slot, and give the samples' squared norms."""
    n_features = len(scratch.features)
    # Centres in one pass share each load, as far as their scores fit in registers.
    per_pass = 4 if has_many_registers() and n_features > _FEW_FEATURES else 1
    norms = as_lanes(0, np.float32)
    for first in range(0, n_features, STRIP):
        stop = min(first + STRIP, n_features)
        squares = _set_points(blocks, block, anchor, first, stop, scratch)
        norms = norms + squares if first else squares
        n_lines = min(STRIP, n_features) * blocks.values.itemsize  # Of 64 bytes, in the next strip
        per_slot = n_lines // len(slots) + 1
        for index in range(0, len(slots), per_pass):
            if n_features > _FEW_FEATURES:  # Each pass fetches its share, behind its arithmetic.
                for line in range(index * per_slot, min((index + per_pass) * per_slot, n_lines)):
                    prefetch(blocks.values, (block, stop, line * (64 // blocks.values.itemsize)))
            _add_products(slots, index, per_pass, first, stop, scratch)
    return norms


@inline
def _set_points(
    blocks: Blocks, block: int, anchor: Floats, first: int, stop: int, scratch: Scratch
) -> Lanes:
    """Put these features, measured from `anchor`, in scratch, and give their summed squares."""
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
    """For one slot or four from `index` on. With one, the compiler drops the other three."""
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
    """The term that has no feature goes with the first strip."""
    if first:
        return as_lanes(0, np.float32)
    return as_lanes(scratch.terms[slot, len(scratch.features)], np.float32)


@inline
def _add_strip(summed: Lanes, index: int, first: int, scratch: Scratch) -> None:
    store(scratch.scores, index, summed + load(scratch.scores, index) if first else summed)
