"""Patches: pixels of one label that are connected through their sides.

The work is done on runs of equal labels within rows, which are far fewer than the pixels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, bits, count_lanes, first_lane, first_lanes, load, store


class Runs(NamedTuple):
    starts: Array  # In the flat image, and then its end
    components: Array  # The patch of each run
    # A row for each stretch of the image that lies against another: the first run of the near one,
    # the first run of the far one, the run past its last, and how many pixels apart the two lie.
    contacts: Array


class ConnectedComponents:
    """The patches of a label image, numbered from 0 in reading order. Label 0 has patches too."""

    def __init__(self, labels: Array) -> None:
        self.shape = labels.shape
        rows = frozen(labels.view(np.uint8) if labels.dtype == bool else labels)
        rows = rows.reshape(-1, labels.shape[-1])
        is_start = np.empty((len(rows), -(-rows.shape[1] // WIDTH)), np.int64)
        n_runs = _mark_starts(rows, is_start)
        starts, run_labels = np.empty(n_runs + 1, np.int64), np.empty(n_runs, np.int32)
        _list_runs(rows, is_start, starts, run_labels)
        own = np.arange(len(run_labels), dtype=np.int32)
        self.runs = Runs(starts, own, _contacts(starts, labels.shape))
        n_patches = _connect(self.runs, run_labels)
        self.labels, self.sizes = np.empty(n_patches, np.int32), np.zeros(n_patches, np.int64)
        _measure(self.runs, run_labels, self.labels, self.sizes)

    def paint(self, values: Array) -> Array:
        """The image in which each patch has its entry of `values`."""
        image = np.empty(self.shape, values.dtype)
        unsigned = np.dtype(f"u{values.itemsize}")
        _paint(self.runs, frozen(values).view(unsigned), image.reshape(-1).view(unsigned))
        return image


def label_components(labels: Array, last: int = 0) -> tuple[Array, int]:
    """An image with ids after `last` for the patches of all labels but 0, and its last id."""
    patches = ConnectedComponents(labels)
    is_kept = patches.labels != 0
    ids, last = last + np.cumsum(is_kept), last + int(is_kept.sum())
    return patches.paint((ids * is_kept).astype(np.min_scalar_type(last))), last


def largest_component(mask: Mask) -> Mask:
    patches = ConnectedComponents(mask)
    sizes = patches.sizes * patches.labels
    return patches.paint((np.arange(len(sizes)) == sizes.argmax()) & (sizes > 0))


def holes_filled(mask: Mask) -> Mask:
    patches = ConnectedComponents(np.pad(mask, 1))  # So that all that touches the frame is patch 0
    return patches.paint(np.arange(len(patches.sizes)) > 0)[(slice(1, -1),) * mask.ndim].copy()


def _contacts(starts: Array, shape: tuple[int, ...]) -> Array:
    """Along each axis but the last, every slab of the image lies against itself, moved by one."""
    contacts = []
    for axis in range(len(shape) - 1):
        stride, slab = math.prod(shape[axis + 1 :]), math.prod(shape[axis:])
        firsts = np.arange(0, math.prod(shape), slab)
        runs = np.searchsorted(starts, firsts[:, None] + [0, stride, slab])
        contacts.append(np.column_stack([runs, np.full(len(runs), stride)]))
    return np.concatenate(contacts)


@inline
def root_of(parents: Array, start: int) -> int:
    node: Any = np.uint32(start)  # Unsigned, which spares a check for negative indices
    while parents[node] != node:
        parents[node] = parents[np.uint32(parents[node])]
        node = np.uint32(parents[node])
    return int(np.int64(node))


@inline
def next_touching(starts: Array, stride: int, near: int, far: int) -> tuple[int, int]:
    """The next pair of runs of which one lies against the other: the first to end gives way."""
    lead = starts[np.uint64(near + 1)] + stride - starts[np.uint64(far + 1)]
    return near + (lead <= 0), far + (lead >= 0)


@kernel
def _mark_starts(rows: Array, is_start: Array) -> int:
    """Set a bit for each pixel that starts a run, 64 to a mask, and count them."""
    width, count = rows.shape[1], 0
    for row in range(len(rows)):
        for word in range(is_start.shape[1]):
            first = word * WIDTH
            n_pixels, mask = min(WIDTH, width - first), 0
            if 0 < row * width + first <= rows.size - WIDTH:
                mask = ~bits(load(rows, (row, first)) == load(rows, (row, first - 1)))
            else:
                for x in range(first, first + n_pixels):
                    mask |= (rows[row, x] != rows[row, x - 1]) << (x - first)
            is_start[row, word] = mask = mask & first_lanes(n_pixels) | (word == 0)
            count += count_lanes(mask)
    return count


@kernel
def _list_runs(rows: Array, is_start: Array, starts: Array, labels: Array) -> None:
    run = np.uint64(0)
    for row in range(len(rows)):
        for word in range(is_start.shape[1]):
            mask = is_start[row, word]
            while mask:
                x = word * WIDTH + first_lane(mask)
                starts[run], labels[run] = row * rows.shape[1] + x, rows[row, np.uint64(x)]
                run += np.uint64(1)
                mask &= mask - 1
    starts[run] = rows.size


@kernel
def _paint(runs: Runs, values: Array, image: Array) -> None:
    """Whole vectors run on past a run's end, where the runs after it paint over them."""
    for run in range(len(runs.components)):
        value = values[np.uint32(runs.components[run])]
        start, stop = runs.starts[run], runs.starts[np.uint64(run + 1)]
        while start < min(stop, len(image) - WIDTH):
            store(image, start, value)
            start += WIDTH
        for pixel in range(start, stop):
            image[pixel] = value


@kernel
def _connect(runs: Runs, labels: Array) -> int:
    """Join the runs that touch and share a label, and turn their parents into patch numbers."""
    parents, contacts = runs.components, runs.contacts
    for contact in range(len(contacts)):
        near, far, stride = contacts[contact, 0], contacts[contact, 1], contacts[contact, 3]
        while far < contacts[contact, 2]:
            if labels[np.uint64(near)] == labels[np.uint64(far)]:
                a, b = root_of(parents, near), root_of(parents, far)
                parents[max(a, b)] = min(a, b)
            near, far = next_touching(runs.starts, stride, near, far)
    n_patches = 0
    for run in range(len(labels)):  # A parent comes before its children, so it has its number.
        is_root = parents[run] == run
        parents[run] = n_patches if is_root else parents[np.uint32(parents[run])]
        n_patches += is_root
    return n_patches


@kernel
def _measure(runs: Runs, run_labels: Array, labels: Array, sizes: Array) -> None:
    for run in range(len(run_labels)):
        patch = np.uint32(runs.components[run])
        labels[patch] = run_labels[run]
        sizes[patch] += runs.starts[run + 1] - runs.starts[run]
