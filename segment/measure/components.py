"""Connected components of a label image, and which of them touch.

The method is two-pass labelling with union-find (Rosenfeld and Pfaltz, 1966), on runs of equal
labels within rows, which are far fewer than the pixels.

Objects are connected through corners too: 8-connectivity in a plane, and 26 in a volume. Their
background, and the labels of a partition, are connected through sides alone (4 and 6), so that an
object and its background never cross.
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
    With `corners`, pixels that meet at a corner are connected, and all of label 0 is one component.
    """

    def __init__(self, labels: Array, corners: bool = False) -> None:
        self.shape = labels.shape
        starts, run_labels = _encode(labels)
        own = np.arange(len(run_labels), dtype=np.int32)
        self.runs = Runs(starts, own, _slab_pairs(starts, labels.shape))
        if corners:
            kept = np.empty((np.count_nonzero(run_labels) + 1, 3), np.int64)
            _join_objects(self.runs, run_labels, labels.shape[-2:], labels.ndim, kept)
        else:
            _join_sides(self.runs, run_labels)
        n_components = _number_roots(own)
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

    def numbered(self, is_kept: Mask, last: int = 0) -> tuple[Array, int]:
        """Return an image with ids after `last` for the kept components, and the highest id."""
        ids, last = last + np.cumsum(is_kept), last + int(is_kept.sum())
        return self.paint((ids * is_kept).astype(np.min_scalar_type(last))), last


def label_components(labels: Array, last: int = 0) -> tuple[Array, int]:
    """Return an image with an id for each object of any label but 0, and the highest id.

    The ids start after `last`, and the background stays 0.
    """
    components = ConnectedComponents(labels, corners=True)
    return components.numbered(components.labels != 0, last)


def largest_component(mask: Mask) -> Mask:
    """Return the largest object of a mask, or the first of them if several tie."""
    components = ConnectedComponents(mask, corners=True)
    sizes = components.sizes * components.labels
    return components.paint((np.arange(len(sizes)) == sizes.argmax()) & (sizes > 0))


def holes_filled(mask: Mask) -> Mask:
    """Return the mask together with the background that is not connected to the image's edge."""
    padded, inner = np.zeros(np.add(mask.shape, 2), bool), (slice(1, -1),) * mask.ndim
    padded[inner] = mask
    components = ConnectedComponents(padded)  # The outside becomes component 0.
    filled = components.paint(np.arange(len(components.sizes)) > 0)
    return filled[inner].copy()


def run_starts(labels: Array) -> Array:
    """Return the flat index at which each run of one label starts, and then the image's size."""
    return _encode(labels)[0]


def object_runs(labels: Array) -> Array:
    """Return the (n, 4) label, row, first x and end x of the runs of all labels but 0.

    They are sorted by label, and then in raster order. Rows are counted on through all planes.
    """
    starts, run_labels = _encode(labels)
    kept = np.flatnonzero(run_labels)
    kept = kept[np.argsort(run_labels[kept].astype(labels.dtype), kind="stable")]
    rows, x = np.divmod(starts[kept], labels.shape[-1])
    return np.column_stack([run_labels[kept], rows, x, x + starts[kept + 1] - starts[kept]])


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


def _encode(labels: Array) -> tuple[Array, Array]:
    """Return `Runs.starts`, and the label of each run."""
    rows = frozen(labels.view(np.uint8) if labels.dtype == bool else labels)
    rows = rows.reshape(-1, labels.shape[-1])
    is_start = np.empty((len(rows), -(-rows.shape[1] // WIDTH)), np.int64)
    n_runs = _mark_starts(rows, is_start)
    starts, run_labels = np.empty(n_runs + 1, np.int64), np.empty(n_runs, np.int32)
    _list_runs(rows, is_start, starts, run_labels)
    return starts, run_labels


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


@inline
def _join(parents: Array, one: int, other: int) -> None:
    a, b = root_of(parents, one), root_of(parents, other)
    parents[np.uint64(max(a, b))] = min(a, b)


@kernel
def _join_sides(runs: Runs, labels: Array) -> None:
    """Join the runs of one label that share a side, in the union-find forest `runs.components`."""
    starts, parents, slabs = runs
    for slab in range(len(slabs)):
        near, far, stride = slabs[slab, 0], slabs[slab, 1], slabs[slab, 3]
        while far < slabs[slab, 2]:
            if labels[np.uint64(near)] == labels[np.uint64(far)]:
                _join(parents, near, far)
            near, far = _next_touching(starts, stride, near, far)


@kernel
def _join_objects(
    runs: Runs, labels: Array, plane: tuple[int, int], n_axes: int, kept: Array
) -> None:
    """Join the runs of one label that share a side or a corner, and all the runs of label 0.

    `kept` is scratch space for the other runs: the number, start and end of each, as they would lie
    with a spare column after each row and a spare row after each plane, so that nothing wraps.
    """
    starts, parents, _ = runs
    (height, width), background = plane, len(labels)
    count, row_end, rows_left, shift = 0, width, height, 0
    for run in range(len(labels)):
        start, end = starts[run], starts[run + 1]
        if labels[run]:
            kept[count, 0], kept[count, 1], kept[count, 2] = run, start + shift, end + shift
            count += 1
        else:
            parents[run] = background = min(background, run)
        if end == row_end:
            row_end, rows_left, shift = row_end + width, rows_left - 1, shift + 1
            if rows_left == 0:
                rows_left, shift = height, shift + width + 1
    kept[count, 1] = kept[count, 2] = 1 << 62  # This ends every search.

    # A run may touch those in the next row, and in three rows of the next plane.
    for neighbor in range(4 if n_axes > 2 else 1):
        stride, first = (width + 1) * (height - 1 + neighbor if neighbor else 1), np.uint64(0)
        for near in range(count):
            run, start, end = kept[near, 0], kept[near, 1] + stride, kept[near, 2] + stride
            while kept[first, 2] < start:
                first += np.uint64(1)
            far = first
            while kept[far, 1] <= end:
                if labels[np.uint64(kept[far, 0])] == labels[np.uint64(run)]:
                    _join(parents, run, kept[far, 0])
                far += np.uint64(1)


@kernel
def _number_roots(parents: Array) -> int:
    """Replace each run's parent by its component, and return how many components there are."""
    n_components = 0
    for run in range(len(parents)):  # A parent comes before its children, so it has its number.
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
