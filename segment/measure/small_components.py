"""Giving unwanted patches to the neighbour whose label's mean is nearest their own."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.measure.components import ConnectedComponents, Runs, next_touching, root_of

_HUGE = 1e308  # An infinite cost would stand for no choice, and the rounds would never end.


class _Forest(NamedTuple):
    """The patches while they join. All but `parents` is up to date for the roots only."""

    parents: Array
    labels: Array
    sizes: Array
    is_loose: Mask  # Still has to join another
    slots: Array  # A loose patch's row in `sums`; 0 for the others
    sums: Floats


def merge_small(labels: Array, min_size: int, values: Array, means: Floats) -> Array:
    """`labels` with no patch under `min_size`. `means` has a row for each label from 1."""
    patches = ConnectedComponents(labels)
    min_size = min(min_size, labels.size + 1)
    owners = _owners(patches, patches.sizes < min_size, min_size, values, means)
    return patches.paint(patches.labels[owners].astype(labels.dtype))


def keep_largest(labels: Array, count: int, values: Array, means: Floats) -> tuple[Array, int]:
    """The `count` largest patches, grown over the rest: ids from 1, and their number."""
    patches = ConnectedComponents(labels)
    is_included, is_loose = patches.labels > 0, np.ones(len(patches.sizes), bool)
    ranks = np.arange(len(is_loose)) - patches.sizes * is_included * len(is_loose)  # No two tie.
    is_loose[np.argpartition(ranks, min(count, len(ranks)) - 1)[:count]] = False
    owners = _owners(patches, is_loose, labels.size + 1, values, means)
    is_owner = (owners == np.arange(len(owners))) & is_included
    ids = np.cumsum(is_owner)[owners] * is_included
    n_found = int(is_owner.sum())
    return patches.paint(ids.astype(np.min_scalar_type(max(n_found, 256)))), n_found


def _owners(
    patches: ConnectedComponents, is_loose: Mask, enough: int, values: Array, means: Floats
) -> Array:
    """The patch that each ends up in. Loose ones that join stay loose until they are `enough`."""
    is_loose = is_loose & (patches.labels != 0)
    slots = np.cumsum(is_loose, dtype=np.int32) * is_loose
    sums = np.zeros((int(slots.max()) + 1, values.shape[-1]))
    parents = np.arange(len(slots), dtype=np.int32)
    forest = _Forest(parents, patches.labels, patches.sizes.copy(), is_loose, slots, sums)
    rows = values.reshape(-1, values.shape[-1])  # Channels that lie in planes are not copied.
    rows.flags.writeable = False
    _sum_loose(patches.runs, rows, forest)
    # A run has one neighbour after it, and starts at most two pairs along each other axis.
    borders = np.empty(((2 * len(patches.shape) - 1) * len(patches.runs.components), 2), np.int32)
    n_borders = _list_borders(patches.runs, patches.shape[-1], forest, borders)
    choices, costs = np.empty(len(sums), np.int32), np.full(len(sums), np.inf)
    _absorb(borders[:n_borders], enough, frozen(means), forest, choices, costs)
    return parents


@kernel
def _sum_loose(runs: Runs, values: Array, forest: _Forest) -> None:
    for run in range(len(runs.components)):
        slot = np.uint32(forest.slots[np.uint32(runs.components[run])])
        if slot:
            for pixel in range(runs.starts[run], runs.starts[run + 1]):
                for channel in range(values.shape[1]):
                    forest.sums[slot, channel] += values[np.uint64(pixel), channel]


@kernel
def _list_borders(runs: Runs, width: int, forest: _Forest, borders: Array) -> int:
    """List the pairs of included patches that touch, and of which one is loose."""
    starts, patches, contacts = runs
    count, row_end = 0, width
    for run in range(len(patches)):
        if starts[run + 1] == row_end:
            row_end += width
        else:
            count = _add_border(patches[run], patches[run + 1], forest, borders, count)
    for contact in range(len(contacts)):
        near, far, stride = contacts[contact, 0], contacts[contact, 1], contacts[contact, 3]
        while far < contacts[contact, 2]:
            a, b = patches[np.uint64(near)], patches[np.uint64(far)]
            count = _add_border(a, b, forest, borders, count)
            near, far = next_touching(starts, stride, near, far)
    return count


@inline
def _add_border(a: int, b: int, forest: _Forest, borders: Array, count: int) -> int:
    first, second, labels = np.uint32(a), np.uint32(b), forest.labels
    borders[np.uint64(count), 0], borders[np.uint64(count), 1] = a, b
    has_loose = forest.is_loose[first] | forest.is_loose[second]
    wanted: int = has_loose & (a != b) & (labels[first] != 0) & (labels[second] != 0)
    return count + wanted


@kernel
def _absorb(
    borders: Array, enough: int, means: Floats, forest: _Forest, choices: Array, costs: Floats
) -> None:
    """In rounds, let every loose patch choose a neighbour and join it. Each round halves them."""
    parents, is_loose = forest.parents, forest.is_loose
    n_borders = len(borders)
    while n_borders:
        n_open = 0
        for border in range(n_borders):
            a, b = root_of(parents, borders[border, 0]), root_of(parents, borders[border, 1])
            if a == b or not (is_loose[a] or is_loose[b]):
                continue
            borders[n_open, 0], borders[n_open, 1] = a, b
            n_open += 1
            for patch, other in (a, b), (b, a):
                if is_loose[patch]:
                    slot, cost = np.uint32(forest.slots[patch]), _cost(patch, other, means, forest)
                    if cost < costs[slot]:
                        costs[slot], choices[slot] = cost, other
        n_borders = n_open

        for patch in range(len(parents)):
            slot = np.uint32(forest.slots[patch])
            if costs[slot] != np.inf:
                costs[slot], other = np.inf, root_of(parents, choices[slot])
                if parents[patch] == patch and is_loose[patch] and other != patch:
                    _join(patch, other, enough, forest)
    for patch in range(len(parents)):
        parents[patch] = root_of(parents, patch)


@inline
def _cost(patch: int, other: int, means: Floats, forest: _Forest) -> float:
    slot, size, label = np.uint32(forest.slots[patch]), forest.sizes[patch], forest.labels[other]
    cost = 0.0
    for channel in range(forest.sums.shape[1]):
        gap = forest.sums[slot, channel] - size * means[np.uint32(label - 1), channel]
        cost += gap * gap
    return 0.0 if forest.labels[patch] == label else min(cost, _HUGE)


@inline
def _join(loose: int, other: int, enough: int, forest: _Forest) -> None:
    """Of two loose patches, the larger gives its label to both."""
    sizes, slots = forest.sizes, forest.slots
    is_larger = forest.is_loose[other] and sizes[loose] > sizes[other]
    kept, joined = (loose, other) if is_larger else (other, loose)
    forest.parents[joined] = kept
    sizes[kept] += sizes[joined]
    forest.is_loose[kept] &= sizes[kept] < enough
    for channel in range(forest.sums.shape[1]):
        forest.sums[slots[kept], channel] += forest.sums[slots[joined], channel]
