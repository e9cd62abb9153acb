"""One thread's working space for the assignment, and the float32 scores that it ranks by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.blocks import Blocks
from segment.jit.compiler import inline, unrolled
from segment.jit.lanes import (
    WIDTH,
)

ROUNDOFF = 2.0**-24
UNDERFLOW = 1e-30
_MANY_BLOCKS = 4096  # Smaller sets of floats all share one compiled kernel.


class Scratch(NamedTuple):
    """One thread's working space. A slot is a centre's place in the list being examined."""

    # The centres that may win in each of 64 groups, then the slots that may win in each of 64
    # blocks, then the numbers 0..k.
    lists: Array  # (129, k + 1) int32
    lengths: Array  # (128,) int32
    # A slot's score for x is terms · (x, 1) = |x − centre|² − |x|².
    terms: Array  # (k + 1, features + 1) float32
    scores: Array  # (k + 3, 64) float32
    points: Array  # (features, 64) float32: a block's samples, from its anchor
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
    is_large = blocks.values.dtype == np.float32 and len(blocks.values) >= _MANY_BLOCKS
    is_color = n_channels == 3 and n_features in (3, 5)
    is_common = is_color and (blocks.values.dtype.kind == "u" or is_large)
    return Scratch(
        lists,
        np.empty(2 * WIDTH, np.int32),
        np.empty((n_centers + 1, n_features + 1), np.float32),
        vectors[2 * n_features :],
        vectors[:n_features],
        vectors[n_features : 2 * n_features],
        1 / blocks.divisor,
        np.empty(WIDTH, np.uint16),
        unrolled(range(n_channels), is_common),
        unrolled(range(n_features), is_common),
    )


@inline
def set_terms(
    blocks: Blocks,
    anchors: Floats,
    anchor: int,
    centers: Floats,
    row: int,
    n_slots: int,
    scratch: Scratch,
) -> None:
    """Give a slot to each centre in `scratch.lists[row]`, measured from `anchor`."""
    n_features = len(scratch.features)
    for slot in range(n_slots):
        center, norm = np.uint32(scratch.lists[row, slot]), 0.0
        for feature in range(n_features):
            origin = anchors[anchor, feature] - blocks.offset[feature]
            gap = centers[center, feature] - origin * scratch.scales[feature]
            scratch.terms[slot, feature] = -2 * gap
            norm += gap * gap
        scratch.terms[slot, n_features] = norm
