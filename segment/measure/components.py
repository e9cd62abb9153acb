"""Connected components of a label image, and which of them touch.

Pixels are connected through their sides: 4-connectivity in a plane, and 6 in a volume. The method
is two-pass labelling with union-find (Rosenfeld and Pfaltz, 1966), on runs of equal labels within
rows, which are far fewer than the pixels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, bits, count_lanes, first_lane, first_lanes, load, store


class Runs(NamedTuple):
    """A run-length encoding of an image. A run is a stretch of one label within a row."""

    starts: Array  # Each run's first index in the flat image, and then the image's size
    components: Array  # The component of each run
    # Which runs to compare with those one step back along an axis. Each row has the first run of a
    # slab, the first run one step on, the run past the slab's end, and that step in pixels.
    slabs: Array


class ConnectedComponents:
    """The connected components of a label image or a mask, numbered from 0 in raster order.

    Label 0 has components too. `labels` and `sizes` hold each component's label and pixel count.
    """

    def __init__(self, labels: Array) -> None:
        self.shape = labels.shape
        rows = frozen(labels.view(np.uint8) if labels.dtype == bool else labels)
        rows = rows.reshape(-1, labels.shape[-1])
        is_start = np.empty((len(rows), -(-rows.shape[1] // WIDTH)), np.int64)
        n_runs = _mark_starts(rows, is_start)
        starts, run_labels = np.empty(n_runs + 1, np.int64), np.empty(n_runs, np.int32)
        _list_runs(rows, is_start, starts, run_labels)
        own = np.arange(len(run_labels), dtype=np.int32)
        self.runs = Runs(starts, own, _slab_pairs(starts, labels.shape))
        n_components = _connect(self.runs, run_labels)
        self.labels, self.sizes = np.empty(n_components, np.int32), np.zeros(n_components, np.int64)
        _measure(self.runs, run_labels, self.labels, self.sizes)

    def adjacent_pairs(self, is_wanted: Mask, is_allowed: Mask) -> Array:
        """Return (n, 2) components that share a side, of which one is wanted and both are allowed.

        A pair is listed once for each two of its runs that touch.
        """
        pairs = np.empty((self._most_pairs, 2), np.int32)
        return pairs[: _list_pairs(self.runs, self.shape[-1], is_wanted, is_allowed, pairs, None)]

    @property
    def _most_pairs(self) -> int:
        # A run has one neighbour after it, and starts at most two pairs along each other axis.
        return (2 * len(self.shape) - 1) * len(self.runs.components)

    def paint(self, values: Array) -> Array:
        """Return an image in which each component's pixels hold its entry of the (n,) `values`."""
        image = np.empty(self.shape, values.dtype)
        unsigned = np.dtype(f"u{values.itemsize}")
        _paint(self.runs, frozen(values).view(unsigned), image.reshape(-1).view(unsigned))
        return image


def label_components(labels: Array, last: int = 0) -> tuple[Array, int]:
    """Return an image with an id for each component whose label is not 0, and the highest id.

    The ids start after `last`, and the background stays 0.
    """
    components = ConnectedComponents(labels)
    is_kept = components.labels != 0
    ids, last = last + np.cumsum(is_kept), last + int(is_kept.sum())
    return components.paint((ids * is_kept).astype(np.min_scalar_type(last))), last


def largest_component(mask: Mask) -> Mask:
    """Return the largest connected component of a mask, or the first of them if several tie."""
    components = ConnectedComponents(mask)
    sizes = components.sizes * components.labels
    return components.paint((np.arange(len(sizes)) == sizes.argmax()) & (sizes > 0))


def holes_filled(mask: Mask) -> Mask:
    """Return the mask together with the background that is not connected to the image's edge."""
    components = ConnectedComponents(np.pad(mask, 1))  # The outside becomes component 0.
    return components.paint(np.arange(len(components.sizes)) > 0)[
        (slice(1, -1),) * mask.ndim
    ].copy()


def label_adjacency(labels: Array) -> tuple[Array, Array]:
    """Return the edges of the region adjacency graph of a label image, label 0 included.

    They are the sorted (n, 2) pairs of labels that touch, with the lower label first, and the (n,)
    number of pixel sides that each pair shares.
    """
    components = ConnectedComponents(labels)
    runs, every = components.runs, np.ones(len(components.labels), bool)
    pairs = np.empty((components._most_pairs, 2), np.int32)
    lengths = np.empty(len(pairs), np.int64)
    count = _list_pairs(runs, labels.shape[-1], every, every, pairs, lengths)
    one, other = components.labels.astype(np.int64)[pairs[:count].T]
    keys = np.minimum(one, other) << 32 | np.maximum(one, other)
    keys, edges = np.unique(keys, return_inverse=True)
    shared = np.bincount(edges, lengths[:count]).astype(np.int64)
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]), shared


def _slab_pairs(starts: Array, shape: tuple[int, ...]) -> Array:
    """Return `Runs.slabs`. A slab is a plane along y, and a volume along z."""
    slabs = []
    for axis in range(len(shape) - 1):
        stride, slab_size = math.prod(shape[axis + 1 :]), math.prod(shape[axis:])
        firsts = np.arange(0, math.prod(shape), slab_size)
        runs = np.searchsorted(starts, firsts[:, None] + [0, stride, slab_size])
        slabs.append(np.column_stack([runs, np.full(len(runs), stride)]))
    return np.concatenate(slabs)


@inline
def root_of(parents: Array, start: int) -> int:
    """Return the root of a node in a union-find forest, and halve the path to it."""
    node: Any = np.uint32(start)  # Unsigned, which spares a check for negative indices
    while parents[node] != node:
        parents[node] = parents[np.uint32(parents[node])]
        node = np.uint32(parents[node])
    return int(np.int64(node))


@inline
def _next_touching(starts: Array, stride: int, near: int, far: int) -> tuple[int, int]:
    """Return the next pair of runs that touch across `stride`: the first to end is passed."""
    lead = starts[np.uint64(near + 1)] + stride - starts[np.uint64(far + 1)]
    return near + (lead <= 0), far + (lead >= 0)


@kernel
def _mark_starts(rows: Array, is_start: Array) -> int:
    """Set a bit for each pixel that starts a run, 64 to a word, and return the number of runs."""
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
    """Fill in the start and the label of each run that `is_start` marks."""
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
    """Fill each run with its value. A vector may overshoot, and the next runs paint over that."""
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
    """Fill in each run's component, and return how many components there are."""
    parents, slabs = runs.components, runs.slabs
    for slab in range(len(slabs)):
        near, far, stride = slabs[slab, 0], slabs[slab, 1], slabs[slab, 3]
        while far < slabs[slab, 2]:
            if labels[np.uint64(near)] == labels[np.uint64(far)]:
                a, b = root_of(parents, near), root_of(parents, far)
                parents[max(a, b)] = min(a, b)
            near, far = _next_touching(runs.starts, stride, near, far)
    n_components = 0
    for run in range(len(labels)):  # A parent comes before its children, so it has its number.
        is_root = parents[run] == run
        parents[run] = n_components if is_root else parents[np.uint32(parents[run])]
        n_components += is_root
    return n_components


@kernel
def _measure(runs: Runs, run_labels: Array, labels: Array, sizes: Array) -> None:
    """Fill in each component's label and pixel count."""
    for run in range(len(run_labels)):
        component = np.uint32(runs.components[run])
        labels[component] = run_labels[run]
        sizes[component] += runs.starts[run + 1] - runs.starts[run]


@kernel
def _list_pairs(
    runs: Runs, width: int, is_wanted: Mask, is_allowed: Mask, pairs: Array, lengths: Array | None
) -> int:
    """Fill `pairs` with the components of runs that touch, and return how many there are.

    If there are `lengths`, fill them with the number of pixel sides that the two runs share.
    """
    starts, components, slabs = runs
    count, row_end = 0, width
    for run in range(len(components)):
        if starts[run + 1] == row_end:
            row_end += width
            continue
        if lengths is not None:
            lengths[count] = 1
        count = _add_pair(components[run], components[run + 1], is_wanted, is_allowed, pairs, count)
    for slab in range(len(slabs)):
        near, far, stride = slabs[slab, 0], slabs[slab, 1], slabs[slab, 3]
        while far < slabs[slab, 2]:
            if lengths is not None:
                end = min(starts[near + 1] + stride, starts[far + 1])
                lengths[count] = end - max(starts[near] + stride, starts[far])
            a, b = components[np.uint64(near)], components[np.uint64(far)]
            count = _add_pair(a, b, is_wanted, is_allowed, pairs, count)
            near, far = _next_touching(starts, stride, near, far)
    return count


@inline
def _add_pair(a: int, b: int, is_wanted: Mask, is_allowed: Mask, pairs: Array, count: int) -> int:
    """Return the new count. The pair is written either way, which spares a branch."""
    first, second = np.uint32(a), np.uint32(b)
    pairs[np.uint64(count), 0], pairs[np.uint64(count), 1] = a, b
    are_allowed = is_allowed[first] & is_allowed[second]
    is_kept: int = (is_wanted[first] | is_wanted[second]) & are_allowed & (a != b)
    return count + is_kept
