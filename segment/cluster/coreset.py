"""A lightweight coreset (Bachem, Lucic and Krause, 2018), on which starts and k are chosen.

It is a small weighted sample that stands in for all the samples. Half of it is drawn by weight and
half by squared distance from the mean, so that a small, distant cluster is not missed.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.blocks import Blocks, blocks_between, distance_lanes, weight_lanes
from segment.cluster.samples import Samples
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, multiply_add, store, total
from segment.jit.parts import claim, run_parts


class Coreset(NamedTuple):
    points: Floats  # (n, features)
    weights: Floats  # (n,), the weight that each point stands for


def draw_coreset(samples: Samples, size: int, rng: np.random.Generator) -> Coreset:
    """Return a coreset of about `size` samples, or of all samples if there are no more."""
    if samples.count <= size:
        indices = _indices_in(samples.blocks.used)
        return Coreset(samples.points(indices), samples.weights(indices))
    moments = samples.moments
    by_weight = size / (2 * moments.weight)
    by_distance = size / (2 * moments.scatter) if moments.scatter > 0 else 0.0
    picked = np.empty(samples.n_blocks, np.int64)
    rates = moments.mean[None], by_weight, by_distance
    arguments = samples.blocks, samples.parts, *rates, rng.random(samples.n_blocks), picked
    scratch = list(np.empty((samples.threads, WIDTH)))
    run_parts(_pick, len(samples.parts) - 1, samples.threads, *arguments, private=scratch)

    indices = _indices_in(picked)
    points, weights = samples.points(indices), samples.weights(indices)
    gaps = points - moments.mean
    chances = weights * (by_weight + by_distance * np.einsum("ij,ij->i", gaps, gaps))
    return Coreset(points, weights / np.minimum(chances, 1))


def _indices_in(masks: Array) -> Array:
    """Return the indices of the samples whose bits are set in the (blocks,) bit masks."""
    blocks = np.flatnonzero(masks)
    flags = np.unpackbits(masks[blocks].astype("<i8").view(np.uint8), bitorder="little")
    rows, lanes = np.divmod(np.flatnonzero(flags.view(bool)), WIDTH)
    indices: Array = blocks[rows] * WIDTH + lanes
    return indices


@kernel
def _pick(
    queue: Array,
    blocks: Blocks,
    parts: Array,
    mean: Floats,
    by_weight: float,
    by_distance: float,
    phases: Floats,
    picked: Array,
    chances: Floats,
) -> None:
    """Set each block's bit mask in `picked` by systematic sampling from its random phase."""
    for part in claim(queue):
        for block in blocks_between(blocks, parts[part], parts[part + 1]):
            rates = multiply_add(distance_lanes(blocks, block, mean, 0), by_distance, by_weight)
            lanes, ahead, mask = rates * weight_lanes(blocks, block), phases[block], 0
            if ahead < total(lanes):
                store(chances, 0, lanes)
                for lane in range(WIDTH):
                    ahead -= min(chances[lane], 1.0)
                    if ahead < 0:
                        mask |= 1 << lane
                        ahead += 1
            picked[block] = mask
