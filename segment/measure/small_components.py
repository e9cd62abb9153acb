"""Removing small connected components, by merging each into the neighbour nearest in colour.

As in Borůvka's algorithm, every component that must merge picks its best neighbour in each round,
so a round at least halves their number. Label 0 is excluded, and takes no part.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.measure.components import ConnectedComponents, Runs, root_of

_HUGE = 1e308  # An infinite cost would stand for no choice, and the rounds would never end.


class _Forest(NamedTuple):
    """A union-find forest of components. Apart from `parents`, only the roots' entries hold."""

    parents: Array
    labels: Array
    sizes: Array
    must_merge: Mask
    slots: Array  # The row in `sums` of a component that must merge, and 0 for the others
    sums: Floats  # Of each channel, over the component's pixels


def merge_small(labels: Array, min_size: int, values: Array, means: Floats) -> Array:
    """Return `labels` with each component of under `min_size` pixels merged into a neighbour.

    `values` is the (..., channels) image, and `means` has the mean colour of each label from 1. A
    component takes the neighbouring label whose mean is nearest its own.
    """
    components = ConnectedComponents(labels)
    min_size = min(min_size, labels.size + 1)
    owners = _owners(components, components.sizes < min_size, min_size, values, means)
    return components.paint(components.labels[owners].astype(labels.dtype))


def keep_largest(labels: Array, count: int, values: Array, means: Floats) -> tuple[Array, int]:
    """Return an image with ids from 1 for the `count` largest components, and the number of ids.

    The other components merge into them as in `merge_small`. A group of those that touches none of
    the largest gets an id of its own.
    """
    components = ConnectedComponents(labels)
    is_included, must_merge = components.labels > 0, np.ones(len(components.sizes), bool)
    # No two tie.
    ranks = np.arange(len(must_merge)) - components.sizes * is_included * len(must_merge)
    must_merge[np.argpartition(ranks, min(count, len(ranks)) - 1)[:count]] = False
    owners = _owners(components, must_merge, labels.size + 1, values, means)
    is_owner = (owners == np.arange(len(owners))) & is_included
    ids = np.cumsum(is_owner)[owners] * is_included
    n_found = int(is_owner.sum())
    return components.paint(ids.astype(np.min_scalar_type(max(n_found, 256)))), n_found


def _owners(
    components: ConnectedComponents, must_merge: Mask, min_size: int, values: Array, means: Floats
) -> Array:
    """Return, for each component, the one that it ends up in.

    Components that must merge may join each other, and go on until they reach `min_size` pixels.
    """
    must_merge = must_merge & (components.labels != 0)
    slots = np.cumsum(must_merge, dtype=np.int32) * must_merge
    sums = np.zeros((int(slots.max()) + 1, values.shape[-1]))
    parents = np.arange(len(slots), dtype=np.int32)
    forest = _Forest(parents, components.labels, components.sizes.copy(), must_merge, slots, sums)
    rows = values.reshape(-1, values.shape[-1])  # Channels that lie in planes are not copied.
    rows.flags.writeable = False
    _sum_values(components.runs, rows, forest)
    pairs = components.adjacent_pairs(must_merge, components.labels != 0)
    choices, costs = np.empty(len(sums), np.int32), np.full(len(sums), np.inf)
    _merge_in_rounds(pairs, min_size, frozen(means), forest, choices, costs)
    return parents


@kernel
def _sum_values(runs: Runs, values: Array, forest: _Forest) -> None:
    """Sum the (pixels, channels) `values` of each component that must merge."""
    for run in range(len(runs.components)):
        slot = np.uint32(forest.slots[np.uint32(runs.components[run])])
        if slot:
            for pixel in range(runs.starts[run], runs.starts[run + 1]):
                for channel in range(values.shape[1]):
                    forest.sums[slot, channel] += values[np.uint64(pixel), channel]


@kernel
def _merge_in_rounds(
    pairs: Array, min_size: int, means: Floats, forest: _Forest, choices: Array, costs: Floats
) -> None:
    """Merge until no pair is left to merge, and then point each component at its root."""
    parents, must_merge = forest.parents, forest.must_merge
    n_pairs = len(pairs)
    while n_pairs:
        n_open = 0
        for pair in range(n_pairs):
            a, b = root_of(parents, pairs[pair, 0]), root_of(parents, pairs[pair, 1])
            if a == b or not (must_merge[a] or must_merge[b]):
                continue
            pairs[n_open, 0], pairs[n_open, 1] = a, b
            n_open += 1
            for component, other in (a, b), (b, a):
                if must_merge[component]:
                    slot = np.uint32(forest.slots[component])
                    cost = _cost(component, other, means, forest)
                    if cost < costs[slot]:
                        costs[slot], choices[slot] = cost, other
        n_pairs = n_open

        for component in range(len(parents)):
            slot = np.uint32(forest.slots[component])
            if costs[slot] != np.inf:
                costs[slot], other = np.inf, root_of(parents, choices[slot])
                if parents[component] == component and must_merge[component] and other != component:
                    _union(component, other, min_size, forest)
    for component in range(len(parents)):
        parents[component] = root_of(parents, component)


@inline
def _cost(component: int, other: int, means: Floats, forest: _Forest) -> float:
    """Return how unlike a component's mean is to that of a neighbour's label, for ranking."""
    slot = np.uint32(forest.slots[component])
    size = forest.sizes[component]
    label = forest.labels[other]
    cost = 0.0
    for channel in range(forest.sums.shape[1]):
        gap = forest.sums[slot, channel] - size * means[np.uint32(label - 1), channel]
        cost += gap * gap
    return 0.0 if forest.labels[component] == label else min(cost, _HUGE)


@inline
def _union(merging: int, other: int, min_size: int, forest: _Forest) -> None:
    """Join two roots. They take the label of `other`, unless that is smaller and must merge."""
    sizes, slots = forest.sizes, forest.slots
    is_larger = forest.must_merge[other] and sizes[merging] > sizes[other]
    kept, joined = (merging, other) if is_larger else (other, merging)
    forest.parents[joined] = kept
    sizes[kept] += sizes[joined]
    forest.must_merge[kept] &= sizes[kept] < min_size
    for channel in range(forest.sums.shape[1]):
        forest.sums[slots[kept], channel] += forest.sums[slots[joined], channel]
