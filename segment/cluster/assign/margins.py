"""Ruling out centres by how far they trailed before: Elkan's bounds (2003), for whole blocks.

With many features, boxes are too roomy to rule much out. A centre's margin in a block is the least
by which its distance to any sample exceeds that of the nearest centre. It cannot win while that is
above 0, and a move of the centres takes off no more than its own move and the longest among
those with no margin, which are the only ones that can be nearest.
"""

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assign.scratch import ROUNDOFF, UNDERFLOW, Scratch, score_error
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import absolute, bits, load, maximum, smallest, square_root, where

MANY_FEATURES = 32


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
