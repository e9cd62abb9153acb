"""Fitting the regions' boundaries to an image's edges, with a weighted mode filter.

A cell gets the label with the most weight among nearby cells, weighted by similarity in colour.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.filters.blur import binomial_blur
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    as_lanes,
    bits,
    count_lanes,
    gather,
    load,
    maximum,
    minimum,
    square_root,
    total,
    where,
)
from segment.regions.miniature import Miniature
from segment.regions.upsampling import upsample_labels

_RADIUS = 8.0  # In cells; less where the regions themselves are small
_N_ROUNDS = 6
_FILTER_VARIANCE = 60.0  # Squared Lab distance under which colours count as alike
_SIDES = (-1, 0), (0, 1), (1, 0), (0, -1)
_RING = (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)


def relabeled(labels: Array, ids: Array) -> Array:
    """Return `ids[labels]`, without first widening the labels to 64 bits as NumPy would."""
    result = np.empty(labels.shape, ids.dtype)
    _look_up(frozen(labels).reshape(-1), ids, result.reshape(-1))
    return result


@kernel
def _look_up(labels: Array, ids: Array, result: Array) -> None:
    for pixel in range(len(labels)):
        result[pixel] = ids[labels[pixel]]


class _ModeFilter(NamedTuple):
    lab: Array
    offsets: Array  # (2, 64): the row and column offsets of the sampled neighbours
    is_stale: Mask  # The cells whose neighbourhood has changed since they were filtered


def refine_borders(
    leaves: Array, region_of: Array, small: Miniature, photo: Array, threads: int
) -> None:
    """Smooth the regions' boundaries, by moving pixels between the (H, W) superpixels `leaves`.

    `region_of` maps each leaf to its region. No region is split or removed, so the merge tree still
    holds.
    """
    region_of = region_of.astype(leaves.dtype)
    regions = relabeled(leaves, region_of)
    rows, columns = (
        np.minimum(np.arange(0, length, small.step) + small.step // 2, length - 1)
        for length in leaves.shape
    )
    cells = regions if small.step == 1 else regions[rows[:, None], columns]
    side = (np.count_nonzero(cells) / len(np.unique(region_of))) ** 0.5
    wanted = _mode_filtered(cells, _denoised(small.lab), min(_RADIUS, side / 4))
    if small.step > 1:
        included = None if small.included is None else leaves > 0
        wanted = upsample_labels(wanted, small, photo, included, threads)
    _move(leaves, region_of, frozen(wanted), np.flatnonzero((wanted != regions) & (wanted > 0)))


def _denoised(lab: Array) -> Array:
    """Return (planes, h, w) `lab` blurred, with the change clipped so that corners stay sharp."""
    change = binomial_blur(lab, 1) - lab
    limit = 3 * np.median(np.abs(change[:, ::5, ::5]), axis=(1, 2), keepdims=True)
    return np.asarray(lab + change.clip(-limit, limit))


def _mode_filtered(cells: Array, lab: Array, radius: float) -> Array:
    """Return the (h, w) labels `cells` after rounds of a colour-weighted mode filter."""
    turns = np.arange(WIDTH // 2) + 0.5  # Of a sunflower's spiral, which is denser in the middle
    spiral = (radius * (turns / len(turns)) ** 0.6 + 0.5) * np.exp(2.39996j * turns)
    half = np.rint([spiral.real, spiral.imag]).astype(np.int32)
    window = _ModeFilter(frozen(lab), np.hstack([half, -half]), np.ones(cells.shape, bool))
    for _ in range(_N_ROUNDS):
        before, cells = frozen(cells), cells.copy()
        _filter_once(before, window, cells)
    return cells


@kernel
def _filter_once(before: Array, window: _ModeFilter, after: Array) -> None:
    """Write into `after` the boundary cells that change to an adjacent label."""
    height, width = before.shape
    for y in range(height):
        above, below = np.uint64(max(y - 1, 0)), np.uint64(min(y + 1, height - 1))
        for x in range(width):
            if not window.is_stale[y, x]:
                continue
            window.is_stale[y, x] = False
            left, right = np.uint64(max(x - 1, 0)), np.uint64(min(x + 1, width - 1))
            own = rival = before[y, x]
            for other in before[above, x], before[below, x], before[y, left], before[y, right]:
                if other != own and other:
                    rival = other
            if own and rival != own and _prefers(before, window, y, x, rival):
                after[y, x] = rival
    for y in range(height):
        for x in range(width):
            if after[y, x] != before[y, x]:
                for row in range(max(y - 1, 0), min(y + 2, height)):
                    for column in range(max(x - 1, 0), min(x + 2, width)):
                        window.is_stale[row, column] = True


@inline
def _prefers(labels: Array, window: _ModeFilter, y: int, x: int, rival: int) -> bool:
    """Return whether the label `rival` outweighs the cell's own among its neighbours.

    The noise is the cell's mean colour distance to the more similar side, which is 0 in a clean
    drawing.
    """
    height, width = labels.shape
    rows = minimum(maximum(load(window.offsets, 0) + y, 0), height - 1)
    places = rows * width + minimum(maximum(load(window.offsets, 1) + x, 0), width - 1)
    distances = as_lanes(0, np.float32)
    for plane in range(len(window.lab)):
        gaps = gather(window.lab, plane, places) - window.lab[plane, y, x]
        distances += gaps * gaps
    sides = gather(labels, 0, places)
    stay, leave = bits(sides == labels[y, x]), bits(sides == rival)
    if not (stay and leave):
        return False
    lengths = square_root(distances)
    noise = min(
        total(where(stay, lengths, 0)) / count_lanes(stay),
        total(where(leave, lengths, 0)) / count_lanes(leave),
    )
    weights = 1 / (distances + (_FILTER_VARIANCE + noise * noise))
    prefers_rival: bool = total(where(leave, weights, 0)) > total(where(stay, weights, 0))
    return prefers_rival


@kernel
def _move(leaves: Array, region_of: Array, wanted: Array, pending: Array) -> None:
    """Give the flat `pending` pixels their `wanted` regions, as far as topology allows.

    They are swept forwards and backwards in turn, until none can move.
    """
    n_pending, n_before, width = len(pending), -1, leaves.shape[1]
    while n_pending != n_before:
        n_before, n_pending = n_pending, 0
        for place in range(n_before):
            y, x = divmod(pending[place], width)
            taker = 0
            for down, across in _SIDES:
                leaf = _leaf_at(leaves, y + down, x + across)
                if region_of[leaf] == wanted[y, x]:
                    taker = leaf
            if taker and _is_simple(leaves, region_of, y, x):
                leaves[y, x] = taker
            else:
                pending[n_pending] = pending[place]
                n_pending += 1
        for place in range(n_pending // 2):
            last = n_pending - 1 - place
            pending[place], pending[last] = pending[last], pending[place]


@inline
def _leaf_at(leaves: Array, y: int, x: int) -> int:
    is_inside = 0 <= y < leaves.shape[0] and 0 <= x < leaves.shape[1]
    return int(np.int64(leaves[y, x])) if is_inside else 0


@inline
def _is_simple(leaves: Array, region_of: Array, y: int, x: int) -> bool:
    """Return whether removing a pixel keeps its region's topology (Yokoi and others, 1975)."""
    region, ring = region_of[leaves[y, x]], 0
    for place in range(8):
        down, across = _RING[place]
        ring |= (region_of[_leaf_at(leaves, y + down, x + across)] == region) << place
    ring |= ring << 8
    n_pieces = 0
    for side in range(0, 8, 2):
        n_pieces += (ring >> side & 1) - (ring >> side & 7 == 7)
    return n_pieces == 1
