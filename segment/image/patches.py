"""Patches: pixels of one label that are connected through their sides.

The work is done on runs of equal labels within rows, which are far fewer than the pixels.
"""

from typing import Any

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen
from segment.jit.compiler import inline, kernel


class Patches:
    """The patches of a label image, numbered from 0 in reading order. Label 0 has patches too."""

    def __init__(self, labels: Array) -> None:
        self.shape = labels.shape
        starts = np.ones(labels.size + 1, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=starts[:-1].reshape(labels.shape)[:, 1:])
        self._starts = np.flatnonzero(starts)  # Of the runs, and then the end
        run_labels = labels.ravel()[self._starts[:-1]].astype(np.int32)
        self._patch = np.arange(len(run_labels), dtype=np.int32)  # Of each run
        n_patches = _connect(self._starts, run_labels, labels.shape[1], self._patch)
        self.labels, self.sizes = np.empty(n_patches, np.int32), np.zeros(n_patches, np.int64)
        _measure(self._starts, run_labels, self._patch, self.labels, self.sizes)

    def paint(self, values: Array) -> Array:
        """The image in which each patch has its entry of `values`."""
        return values[self._patch].repeat(np.diff(self._starts)).reshape(self.shape)

    def merged(self, min_size: int, values: Array, means: Floats) -> tuple[Array, Array]:
        """Join each patch under `min_size` to the neighbour whose label's mean is nearest its own.

        `values` is the H×W×C image and `means` has a row for each label from 1. This gives, for
        every patch, its new label and the patch that now stands for it.
        """
        is_small = (self.sizes < min_size) & (self.labels != 0)
        slots = np.cumsum(is_small, dtype=np.int32) * is_small  # Slot 0 is for all the others.
        sums = np.zeros((int(slots.max()) + 1, values.shape[2]))
        _sum_small(
            self._starts, self._patch, slots, frozen(values).reshape(-1, values.shape[2]), sums
        )
        borders = np.empty((3 * len(self._patch), 2), np.int32)
        borders = borders[
            : _list_borders(self._starts, self._patch, self.labels, slots, self.shape[1], borders)
        ]
        labels, parents = self.labels.copy(), np.arange(len(slots), dtype=np.int32)
        choices = np.empty(len(sums), np.int32), np.full(len(sums), np.inf)
        _absorb(
            borders,
            min_size,
            frozen(means),
            labels,
            parents,
            self.sizes.copy(),
            slots,
            sums,
            *choices,
        )
        return labels[parents], parents


def merge_small(labels: Array, min_size: int, values: Array, means: Floats) -> Array:
    patches = Patches(labels)
    return patches.paint(patches.merged(min_size, values, means)[0].astype(labels.dtype))


def largest_patch(mask: Mask) -> Mask:
    patches = Patches(mask)
    sizes = patches.sizes * patches.labels
    return patches.paint((np.arange(len(sizes)) == sizes.argmax()) & (sizes > 0))


def with_holes_filled(mask: Mask) -> Mask:
    patches = Patches(np.pad(mask, 1))  # So that all that touches the frame is patch 0
    return patches.paint(np.arange(len(patches.sizes)) > 0)[1:-1, 1:-1].copy()


@inline
def _root_of(parents: Array, start: int) -> int:
    node: Any = np.uint32(start)  # Unsigned, which spares a check for negative indices
    while parents[node] != node:
        parents[node] = parents[np.uint32(parents[node])]
        node = np.uint32(parents[node])
    return int(np.int64(node))


@inline
def _first_overlap(starts: Array, width: int) -> tuple[int, int]:
    """The first run, and the run below it."""
    lower = 0
    while starts[lower] < width:
        lower += 1
    return 0, lower


@inline
def _next_overlap(starts: Array, width: int, upper: int, lower: int) -> tuple[int, int]:
    """The next pair of runs of which one lies over the other: whichever ends first gives way."""
    lead = starts[np.uint64(upper + 1)] + width - starts[np.uint64(lower + 1)]
    return upper + (lead <= 0), lower + (lead >= 0)


@kernel
def _connect(starts: Array, labels: Array, width: int, parents: Array) -> int:
    """Join the runs that touch and share a label; then turn `parents` into patch numbers."""
    upper, lower = _first_overlap(starts, width)
    while lower < len(labels):
        if labels[np.uint64(upper)] == labels[np.uint64(lower)]:
            a, b = _root_of(parents, upper), _root_of(parents, lower)
            parents[max(a, b)] = min(a, b)
        upper, lower = _next_overlap(starts, width, upper, lower)
    n_patches = 0
    for run in range(len(labels)):  # A parent comes before its children, so it has its number.
        is_root = parents[run] == run
        parents[run] = n_patches if is_root else parents[np.uint32(parents[run])]
        n_patches += is_root
    return n_patches


@kernel
def _measure(starts: Array, run_labels: Array, patch: Array, labels: Array, sizes: Array) -> None:
    for run in range(len(patch)):
        labels[np.uint32(patch[run])] = run_labels[run]
        sizes[np.uint32(patch[run])] += starts[run + 1] - starts[run]


@kernel
def _sum_small(starts: Array, patch: Array, slots: Array, values: Array, sums: Floats) -> None:
    for run in range(len(patch)):
        slot = np.uint32(slots[np.uint32(patch[run])])
        if slot:
            for pixel in range(starts[run], starts[run + 1]):
                for channel in range(values.shape[1]):
                    sums[slot, channel] += values[np.uint64(pixel), channel]


@kernel
def _list_borders(
    starts: Array, patch: Array, labels: Array, slots: Array, width: int, borders: Array
) -> int:
    """List the pairs of included patches that touch, and of which one is small."""
    count, row_end = 0, width
    for run in range(len(patch)):
        if starts[run + 1] == row_end:
            row_end += width
        else:
            count = _add_border(patch[run], patch[run + 1], labels, slots, borders, count)
    upper, lower = _first_overlap(starts, width)
    while lower < len(patch):
        a, b = patch[np.uint64(upper)], patch[np.uint64(lower)]
        count = _add_border(a, b, labels, slots, borders, count)
        upper, lower = _next_overlap(starts, width, upper, lower)
    return count


@inline
def _add_border(a: int, b: int, labels: Array, slots: Array, borders: Array, count: int) -> int:
    first, second = np.uint32(a), np.uint32(b)
    borders[np.uint64(count), 0], borders[np.uint64(count), 1] = a, b
    has_small = (slots[first] | slots[second]) != 0
    wanted: int = has_small & (a != b) & (labels[first] != 0) & (labels[second] != 0)
    return count + wanted


@kernel
def _absorb(
    borders: Array,
    min_size: int,
    means: Floats,
    labels: Array,
    parents: Array,
    sizes: Array,
    slots: Array,
    sums: Floats,
    choices: Array,
    costs: Floats,
) -> None:
    """In rounds, let every small patch choose a neighbour and join it. Each round halves them."""
    n_borders = len(borders)
    while n_borders:
        n_open = 0
        for border in range(n_borders):
            a, b = _root_of(parents, borders[border, 0]), _root_of(parents, borders[border, 1])
            if a == b or min(sizes[a], sizes[b]) >= min_size:
                continue
            borders[n_open, 0], borders[n_open, 1] = a, b
            n_open += 1
            for patch, other in (a, b), (b, a):
                if sizes[patch] < min_size:
                    slot, cost, size = np.uint32(slots[patch]), 0.0, sizes[patch]
                    for channel in range(sums.shape[1]):
                        gap = (
                            sums[slot, channel]
                            - size * means[np.uint32(labels[other] - 1), channel]
                        )
                        cost += gap * gap
                    cost *= labels[patch] != labels[other]
                    if cost < costs[slot]:
                        costs[slot], choices[slot] = cost, other
        n_borders = n_open

        for patch in range(len(parents)):
            slot = np.uint32(slots[patch])
            if costs[slot] == np.inf:
                continue
            costs[slot] = np.inf
            a, b = patch, _root_of(parents, choices[slot])
            if parents[a] == a and sizes[a] < min_size and a != b:
                kept, joined = (a, b) if sizes[a] > sizes[b] else (b, a)
                parents[joined] = kept
                sizes[kept] += sizes[joined]
                for channel in range(sums.shape[1]):
                    sums[slots[kept], channel] += sums[slots[joined], channel]
    for patch in range(len(parents)):
        parents[patch] = _root_of(parents, patch)
