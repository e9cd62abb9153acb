"""One thread's working space for the assignment, and the float32 scores that it ranks by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, aligned
from segment.cluster.samples.blocks import Blocks, raw_value
from segment.jit.compiler import inline, unrolled
from segment.jit.lanes import WIDTH

# docs/design.md derives the error bounds that these three go into.
ROUNDOFF = 2.0**-24
UNDERFLOW = 1e-30
HEADROOM = 2.0**10  # A bound is multiplied by this on the way, so it overflows before a score does.

STRIP = 48  # So many features of a block stay in the fastest cache while all centres pass by.
_MANY_BLOCKS = 4096  # Smaller sets of floats all share one compiled kernel.


class Shortlists(NamedTuple):
    """For each of 64 boxes, the slots whose centres may win somewhere in it, in rising order."""

    slots: Array  # (64, k + 1) int32
    lengths: Array  # (64,) int32


class Scratch(NamedTuple):
    """One thread's working space. A slot is a centre's place among the present candidates."""

    every_center: Array  # (k,) int32: the candidates for groups, so there a slot is a centre
    of_groups: Shortlists  # One of these lists is the candidates for that group's blocks.
    of_blocks: Shortlists
    # A slot's score for x is terms · (x, 1) = |x − centre|² − |x|².
    terms: Array  # (k + 1, features + 1) float32
    scores: Array  # (k + 3, 64) float32
    limits: Array  # (64,) float32: a sample's nearest centre scores no more than this
    norms: Array  # (64,) float32: the samples' squared distances from their anchor
    points: Array  # (features, 64) float32: a strip of a block's samples, from its anchor
    leaders: Array  # (features, 64) float32: the terms of each box's best slot
    scales: Array  # (features,) float64: 1 / divisor
    chosen: Array  # (64,) uint16
    row: Floats  # (features,): one sample
    channels: Sequence[int]  # Only the lengths of these two are used.
    features: Sequence[int]


def new_scratch(blocks: Blocks, n_centers: int) -> Scratch:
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
        leaders=vectors[n_features : 2 * n_features],
        scales=1 / blocks.divisor,
        chosen=np.empty(WIDTH, np.uint16),
        row=aligned((n_features,), np.float64),
        channels=unrolled(range(n_channels), is_common),
        features=unrolled(range(n_features), is_common),
    )


@inline
def score_error(scratch: Scratch) -> float:
    """Times 2.5|x|² + score, this is twice the most that a score can be off by."""
    n_features = len(scratch.features)
    # Scores are summed over one strip of features at a time, and then over the strips.
    n_additions = min(n_features, STRIP) + (n_features - 1) // STRIP
    return 8 * (n_additions + 6) * ROUNDOFF


@inline
def read_row(blocks: Blocks, block: int, lane: int, scratch: Scratch) -> None:
    """Put one sample's raw features side by side in `scratch.row`, to be taken as vectors."""
    for channel in range(len(scratch.channels)):
        scratch.row[channel] = blocks.values[np.uint64(block), channel, np.uint64(lane)]
    for feature in range(len(scratch.channels), len(scratch.features)):
        scratch.row[feature] = raw_value(blocks, block, feature, lane)


@inline
def set_terms(
    blocks: Blocks, anchor: Floats, centers: Floats, candidates: Array, scratch: Scratch
) -> None:
    """Give a slot to each of the centres in `candidates`, measured from `anchor`."""
    n_features = len(scratch.features)
    for slot in range(len(candidates)):
        center, norm = np.uint32(candidates[slot]), 0.0
        for feature in range(n_features):
            origin = anchor[feature] - blocks.offset[feature]
            gap = centers[center, feature] - origin * scratch.scales[feature]
            scratch.terms[slot, feature] = -2 * gap
            norm += gap * gap
        scratch.terms[slot, n_features] = norm
